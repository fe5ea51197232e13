"""`crossdock run`."""

import os
from pathlib import Path
from typing import Annotated, Any, Optional

import typer

from crossdock import _sending
from crossdock._api import Api, Record, default_api, new_id
from crossdock._cli import following, output
from crossdock._cli.output import JsonFlag
from crossdock._datasets.inputs import pinned
from crossdock.errors import Invalid

Gpus = Annotated[
    Optional[float], typer.Option(metavar="N", help="GPUs, such as 0.5 or 2. Default: the queue's.")
]
Cpus = Annotated[Optional[float], typer.Option(metavar="N", help="CPUs. Default: the queue's.")]
Memory = Annotated[Optional[str], typer.Option(metavar="SIZE", help="Such as 6Gi. Default: the queue's.")]
Time = Annotated[
    Optional[str], typer.Option(metavar="TIME", help="A time limit, such as 2h. Default: the queue's.")
]
Image = Annotated[Optional[str], typer.Option(help="On Kubernetes, in place of the queue's.")]
Env = Annotated[Optional[list[str]], typer.Option(metavar="NAME=VALUE", help="Set a variable. Repeatable.")]
Secrets = Annotated[
    Optional[list[str]], typer.Option(metavar="NAME", help="Pass a team secret as a variable. Repeatable.")
]
Datasets = Annotated[
    Optional[list[str]],
    typer.Option(
        "--dataset",
        metavar="NAME[@VERSION][:PATH]",
        help="Put a dataset at PATH, by default NAME. Repeatable.",
    ),
]
Wait = Annotated[bool, typer.Option("--wait", help="Print its output, and exit with 0 only if it completes.")]
Nodes = Annotated[Optional[int], typer.Option(metavar="N", help="Each gets the GPUs, CPUs and memory.")]
Priority = Annotated[
    Optional[int], typer.Option(metavar="N", help="Within your team, a higher one goes first.")
]
Preempt = Annotated[
    Optional[bool],
    typer.Option(
        "--preempt/--no-preempt", help="With --no-preempt it runs only within your team's guarantee."
    ),
]
Requeue = Annotated[
    Optional[bool], typer.Option("--requeue/--no-requeue", help="With --no-requeue it never runs twice.")
]
Retries = Annotated[
    Optional[int], typer.Option(metavar="N", help="How often to run it again after its own error.")
]


def _resuming(metavar: str, words: str) -> Any:
    return typer.Option(metavar=metavar, help=words, rich_help_panel="Checkpoints and output")


def settings(
    gpus: Optional[float],
    cpus: Optional[float],
    memory: Optional[str],
    time: Optional[str],
    image: Optional[str],
    env: Optional[list[str]],
    secret: Optional[list[str]],
) -> Record:
    """The fields of a task that these options state."""
    return _sending.stated(
        {
            "resources": _sending.resources(gpus, cpus, memory),
            "time_limit": time,
            "container": _sending.stated({"image": image}),
            "env": output.pairs(env, "--env"),
            "secrets": secret or None,
        }
    )


def datasets(given: Optional[list[str]]) -> Record:
    """The field of a task that `--dataset` states."""
    return {"datasets": pinned(default_api(), given)} if given else {}


def sent(api: Api, task: Record, wait: bool, as_json: bool) -> None:
    """Announce a task that was just made or enqueued. Without `wait`, standard output is its id alone."""
    short = task["id"][:8]
    if wait and task["status"] != "draft":
        output.note(f'Task {short} is on queue "{task["queue"]}".')
        following.see_through(api, task["id"], True, as_json)
    elif as_json:
        output.print_json(task)
    else:
        print(task["id"], flush=True)
        draft = f"It is a draft. Run it: crossdock task enqueue {short} --queue QUEUE"
        output.note(draft if task["status"] == "draft" else f"Follow it: crossdock task logs -f {short}")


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
    image: Image = None,
    gpus: Gpus = None,
    cpus: Cpus = None,
    memory: Memory = None,
    time: Time = None,
    env: Env = None,
    secret: Secrets = None,
    dataset: Datasets = None,
    output_uri: Annotated[Optional[str], typer.Option(metavar="URI", help="Where its models go.")] = None,
    nodes: Nodes = None,
    priority: Priority = None,
    preempt: Preempt = None,
    requeue: Requeue = None,
    retries: Retries = None,
    checkpoint_dir: Annotated[
        Optional[str], _resuming("PATH", "Save this folder as it changes, and restore it on a resume.")
    ] = None,
    checkpoint_marker: Annotated[
        Optional[str], _resuming("NAME", "The file that each save writes last.")
    ] = None,
    checkpoint_quiet: Annotated[
        Optional[str], _resuming("TIME", "With no marker: the pause that ends a save. Default: 5s.")
    ] = None,
    checkpoint_volume: Annotated[
        Optional[str], _resuming("PATH", "Keep checkpoints in this shared folder, not in the store.")
    ] = None,
    keep_checkpoints: Annotated[Optional[int], _resuming("N", "How many stay. Default: 3.")] = None,
    stop_signal: Annotated[
        Optional[str], _resuming("SIGNAL", "The warning to save and exit, such as USR1. Default: TERM.")
    ] = None,
    output_model: Annotated[
        Optional[str], _resuming("PATH", "Register this file or folder when it completes.")
    ] = None,
    metrics_dir: Annotated[
        Optional[list[str]],
        _resuming("PATH", "Record the TensorBoard and metrics.csv files in this folder. Repeatable."),
    ] = None,
    wait: Wait = False,
    as_json: JsonFlag = False,
) -> None:
    """Run any command on a queue, in a copy of your working tree."""
    if (checkpoint_marker or checkpoint_quiet) and checkpoint_dir is None:
        raise Invalid("--checkpoint-marker and --checkpoint-quiet need --checkpoint-dir")
    api = default_api()
    options = {
        "project": project,
        "output_uri": output_uri,
        "checkpoint_dir": checkpoint_dir,
        "checkpoint_marker": checkpoint_marker,
        "checkpoint_quiet": checkpoint_quiet,
        "checkpoint_volume": checkpoint_volume,
        "keep_checkpoints": keep_checkpoints,
        "stop_signal": stop_signal and f"SIG{stop_signal.upper().removeprefix('SIG')}",
        "output_model": output_model,
        "metrics_dirs": metrics_dir or None,
    }
    task = {
        "id": new_id(),
        "name": name or _sending.name_for(command),
        "command": command,
        "enqueue": {"queue": queue or _default_queue(api)},
        **_sending.stated(options),
        **datasets(dataset),
        **_sending.scheduling(nodes, priority, preempt, requeue, retries),
        **settings(gpus, cpus, memory, time, image, env, secret),
    }
    packages = (
        {} if requirements is None else {"packages": {"requirements": _sending.requirements(requirements)}}
    )
    task |= _sending.store_code(api, Path(os.getcwd()), _sending.script_in(command)) | packages
    sent(api, api.post("/tasks", task), wait, as_json)


def _default_queue(api: Api) -> str:
    names: list[str] = [queue["name"] for queue in api.pages("/queues")]
    if "local" in names or len(names) == 1:
        return "local" if "local" in names else names[0]
    choices = ", ".join(f'"{name}"' for name in names) or "none; ask the platform team"
    raise Invalid("name a queue with --queue", f"Your team's queues: {choices}.")
