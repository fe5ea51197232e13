"""`crossdock workbench`."""

from enum import Enum
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Optional

import typer

from crossdock import _sending, _volumes
from crossdock._api import Api, Record, default_api, new_id
from crossdock._cli import following, output, run, ui
from crossdock._cli import task_options as options
from crossdock._cli.output import JsonFlag
from crossdock._task_record import ENDED, next_state
from crossdock._workbench import guard
from crossdock.errors import Conflict, Invalid, NotFound

app = typer.Typer(help="JupyterLab, TensorBoard or VS Code on a queue, in your browser.")

Workbench = Annotated[
    Optional[str],
    typer.Argument(metavar="[ID]", help="Its task's id, or the start of it. Default: your only one."),
]
Browser = Annotated[
    bool, typer.Option("--browser/--no-browser", help="Open the link, if this is a terminal on a desktop.")
]
Local = Annotated[
    bool,
    typer.Option(
        "--local", help="Serve it on this machine until Ctrl-C, as when the gateway has no address for it."
    ),
]
LocalPort = Annotated[
    Optional[int],
    typer.Option(min=0, max=65535, metavar="PORT", help="Implies --local. Default: any free one."),
]

_LIVE = ["queued", "pending", "running"]
_NEWS_AFTER = 1
_STAGES = {"environment": "Installing its packages", "run": "Starting it"}


class Program(str, Enum):
    jupyter = "jupyter"
    tensorboard = "tensorboard"
    vscode = "vscode"


@app.command()
@options.taking(options.settings)
def start(
    program: Annotated[Program, typer.Argument(help="What it runs.")] = Program.jupyter,
    queue: Annotated[
        Optional[str], typer.Option("--queue", "-q", help="Default: `local`, or your team's only queue.")
    ] = None,
    name: Annotated[Optional[str], typer.Option(help="Default: the program's.")] = None,
    idle: Annotated[
        Optional[str], typer.Option(metavar="TIME", help="Stop once idle this long, or `never`. Default: 1h.")
    ] = None,
    home: Annotated[
        Optional[str],
        typer.Option(
            metavar="VOLUME", help="Keep your home in this volume. Default: `home`, if the queue has it."
        ),
    ] = None,
    volume: options.Volumes = None,
    logdir: Annotated[
        Optional[str],
        typer.Option(metavar="PATH", help="For TensorBoard: from your home. Default: all of it."),
    ] = None,
    requirements: Annotated[Optional[Path], typer.Option(metavar="FILE", help="Install these too.")] = None,
    *,
    fields: Record,
    wait: Annotated[bool, typer.Option("--wait/--no-wait", help="With --no-wait, only print its id.")] = True,
    browser: Browser = True,
    local: Local = False,
    local_port: LocalPort = None,
    as_json: JsonFlag = False,
) -> None:
    """Start a workbench, and print a link that signs one browser in."""
    api, packages = default_api(), requirements and _sending.requirements(requirements)
    workbench = {
        "id": new_id(),
        "program": program.value,
        "name": name or None,
        "queue": queue or run.default_queue(api),
        "options": _sending.stated({"idle": idle, "home": home, "logdir": logdir, "requirements": packages}),
        "volumes": _volumes.wanted(volume or []),
        **fields,
    }
    task = api.post("/workbenches", workbench)
    if not wait:
        output.note(f"Open it: crossdock workbench open {task['id'][:8]}")
        return output.print_json(task) if as_json else print(task["id"])
    output.note(f'Workbench {task["id"][:8]} is on queue "{task["queue"]}".')
    return _enter(api, task, browser, local, local_port, as_json)


@app.command("open")
def open_workbench(
    workbench: Workbench = None,
    browser: Browser = True,
    local: Local = False,
    local_port: LocalPort = None,
    as_json: JsonFlag = False,
) -> None:
    """Print a new link to a workbench of yours. It signs one browser in."""
    api = default_api()
    _enter(api, _find(api, workbench), browser, local, local_port, as_json)


@app.command("list")
def list_workbenches(
    ended: Annotated[bool, typer.Option("--all", help="Also those that have stopped, up to 50.")] = False,
    team: Annotated[bool, typer.Option("--team", help="Also your team mates'.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """List your workbenches."""
    found = _workbenches(default_api(), ended, team)
    if as_json:
        return output.print_json(found)
    rows = (
        (
            task["id"][:8],
            task["name"],
            task["user"],
            _status(task),
            task["queue"],
            output.ago(task["created_at"]),
        )
        for task in found
    )
    empty = "No workbench runs. Start one: crossdock workbench start"
    return output.print_table(("id", "name", "user", "status", "queue", "created"), rows, empty)


@app.command()
def stop(workbench: Workbench = None, as_json: JsonFlag = False) -> None:
    """Stop a workbench, and free its room. Its home stays."""
    api = default_api()
    task_id = _find(api, workbench)["id"]
    api.post("/tasks/{task_id}/abort", {"reason": "the workbench was stopped"}, task_id=task_id)
    state = next_state(api, task_id, None)
    while state["status"] not in ENDED:
        state = next_state(api, task_id, state["version"])
    if as_json:
        return output.print_json(api.get("/tasks/{task_id}", task_id=task_id))
    return output.note(f"Workbench {task_id[:8]} has stopped.")


def _workbenches(api: Api, ended: bool = False, team: bool = False) -> list[Record]:
    user = None if team else api.get("/whoami")["name"]
    tasks = api.pages(
        "/tasks", query={"type": "application", "user": user, "status": None if ended else _LIVE}
    )
    return list(islice((task for task in tasks if guard.TAG in task["system_tags"]), 50 if ended else None))


def _find(api: Api, given: Optional[str]) -> Record:
    if given is not None:
        task: Record = api.get("/tasks/{task_id}", task_id=given)
        if guard.TAG not in task["system_tags"]:
            raise Invalid(
                f"task {task['id'][:8]} is not a workbench", "`crossdock workbench list` shows yours."
            )
        return task
    if not (live := _workbenches(api)):
        raise NotFound("no workbench of yours runs", "Start one: crossdock workbench start")
    if len(live) > 1:
        choices = ", ".join(f"{task['id'][:8]} ({task['name']})" for task in live)
        raise Invalid("you have several workbenches", f"Name one of {choices}.")
    return live[0]


def _is_ready(task: Record) -> bool:
    announced = task["runtime"].get("workbench", {}).get("attempt_id")
    return bool(task["status"] == "running" and announced == task["attempts"][-1]["id"])


def _status(task: Record) -> object:
    if task["status"] == "running":
        return output.status("running") if _is_ready(task) else "starting"
    return output.status(task["status"])


def _once_ready(api: Api, task: Record) -> Record:
    short, told = task["id"][:8], None
    while not _is_ready(task):
        if task["status"] == "failed":
            following.see_through(api, task["id"], False, False)
        if task["status"] in (*ENDED, "draft"):
            raise Conflict(f"workbench {short} has stopped", "Start another: crossdock workbench start")
        if next_state(api, task["id"], task["version"], _NEWS_AFTER)["version"] != task["version"]:
            task = api.get("/tasks/{task_id}", task_id=task["id"])
        elif (news := _STAGES.get(task["stage"]) or following.describe(task)) != told:
            output.note(news)
            told = news
    return task


def _enter(api: Api, task: Record, browser: bool, local: bool, port: Optional[int], as_json: bool) -> None:
    try:
        task = _once_ready(api, task)
    except KeyboardInterrupt:
        output.note(f"\nIt goes on starting. `crossdock workbench stop {task['id'][:8]}` stops it.")
        raise typer.Exit(130) from None
    facts = task["runtime"]["workbench"]
    output.note(f'Your home there is {facts.get("home")}, on cluster "{task["attempts"][-1]["cluster"]}".')
    if not facts.get("home_lasts"):
        output.note(
            "warning: this cluster keeps nothing once a pod ends. For a home that lasts, use --home VOLUME."
        )
    show = partial(_show, task, browser=browser, as_json=as_json)
    if not local and port is None:
        link = api.post("/tasks/{task_id}/workbench-links", task_id=task["id"])
        if link["url"]:
            return show(link["url"])
    from crossdock._access import calling, line
    from crossdock._workbench.local_gate import LocalGate

    listener = calling.listen(port or 0)
    session, gate = line.call(api, task["id"], "workbench"), LocalGate(task["id"], listener.getsockname()[1])
    show(gate.url)
    output.note("It is served from this machine until Ctrl-C, which leaves the workbench running.")
    raise typer.Exit(calling.hold(api, session, partial(calling.forward, listener, output.note, gate=gate)))


def _show(task: Record, url: str, browser: bool, as_json: bool) -> None:
    if as_json:
        output.print_json({**task, "url": url})
    print(end="" if as_json else f"{url}\n", flush=True)
    output.note(
        f"The link works once, within {guard.LINK_LIFE // 60} minutes. "
        f"For another: crossdock workbench open {task['id'][:8]}"
    )
    if browser:
        ui.open_in_browser(url, "workbench.html")
