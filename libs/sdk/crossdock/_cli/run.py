"""`crossdock run`."""

import os
from pathlib import Path
from typing import Annotated, Optional

import typer

from crossdock import _sending, _volumes
from crossdock._api import Api, Record, default_api, new_id
from crossdock._cli import following, output, ui
from crossdock._cli import task_options as options
from crossdock._cli.output import JsonFlag
from crossdock.errors import Invalid

Wait = Annotated[bool, typer.Option("--wait", help="Print its output, and exit with 0 only if it completes.")]


def sent(api: Api, task: Record, wait: bool, as_json: bool) -> None:
    """Announce a task that was just made or enqueued. Without `wait`, standard output is its id alone."""
    short = task["id"][:8]
    if wait and task["status"] != "draft":
        output.note(f'Task {short} is on queue "{task["queue"]}".')
        ui.note_page(api, "task", task["id"])
        following.see_through(api, task["id"], True, as_json)
    elif as_json:
        output.print_json(task)
    else:
        print(task["id"], flush=True)
        draft = f"It is a draft. Run it: crossdock task enqueue {short} --queue QUEUE"
        output.note(draft if task["status"] == "draft" else f"Follow it: crossdock task logs -f {short}")
        ui.note_page(api, "task", task["id"])


@options.taking(options.settings, options.scheduling, options.group, options.data, options.results)
def run(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND...", help="Run as it is, with no shell.")],
    queue: Annotated[
        Optional[str], typer.Option("--queue", "-q", help="Default: `local`, or your team's only queue.")
    ] = None,
    project: Annotated[Optional[str], typer.Option(help="Default: Default.")] = None,
    name: Annotated[Optional[str], typer.Option(help="Default: the command.")] = None,
    requirements: Annotated[
        Optional[Path], typer.Option(metavar="FILE", help="Default: the project's own files.")
    ] = None,
    *,
    fields: Record,
    wait: Wait = False,
    as_json: JsonFlag = False,
) -> None:
    """Run any command on a queue, in a copy of your working tree or in --cwd."""
    api = default_api()
    task = {
        "id": new_id(),
        "name": name or _sending.name_for(command),
        "command": command,
        "enqueue": {"queue": queue or default_queue(api)},
        **_sending.stated({"project": project}),
        **fields,
    }
    packages = (
        {} if requirements is None else {"packages": {"requirements": _sending.requirements(requirements)}}
    )
    if "cwd" in task:
        task = _volumes.with_that_of_cwd(task)
    else:
        task |= _sending.store_code(api, Path(os.getcwd()), _sending.script_in(command))
    sent(api, api.post("/tasks", task | packages), wait, as_json)


def default_queue(api: Api) -> str:
    names: list[str] = [queue["name"] for queue in api.pages("/queues")]
    if "local" in names or len(names) == 1:
        return "local" if "local" in names else names[0]
    choices = ", ".join(f'"{name}"' for name in names) or "none; ask the platform team"
    raise Invalid("name a queue with --queue", f"Your team's queues: {choices}.")
