"""`crossdock task checkpoints`."""

from pathlib import Path
from typing import Annotated, Optional

import typer

from crossdock._api import Api, Record, default_api
from crossdock._checkpoints import fetching
from crossdock._cli import output
from crossdock._cli.output import JsonFlag
from crossdock._cli.task_output import TaskId
from crossdock._limits import in_units
from crossdock.errors import Invalid, NotFound


def checkpoints(
    task: TaskId,
    pull: Annotated[Optional[Path], typer.Option(metavar="FOLDER", help="Download the newest.")] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete all, so that it starts over.")] = False,
    step: Annotated[
        Optional[int], typer.Option(metavar="N", help="Only the checkpoint of this step.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List a task's checkpoints. It would resume from the first."""
    if pull and delete:
        raise Invalid("give either --pull or --delete")
    api = default_api()
    kept = fetching.kept(api, task)
    chosen = [each for each in kept if step in (None, each["step"])]
    if not chosen and (pull or step is not None):
        raise NotFound(
            "the task has no checkpoint" + ("" if step is None else f" of step {step}"),
            f"It has those of steps {', '.join(str(each['step']) for each in kept)}." if kept else None,
        )
    if pull:
        chosen = chosen[:1]
        fetching.copy_into(api, chosen[0], pull)
        output.note(f"Downloaded {fetching.describe(chosen[0])} to {pull}")
    elif delete:
        _delete(api, chosen)
    elif not as_json:
        columns = ("step", "attempt", "size", "files", "took", "saved", "where")
        output.print_table(columns, map(_row, chosen), "The task has no checkpoint.")
    if as_json:
        output.print_json(chosen)


def _delete(api: Api, chosen: list[Record]) -> None:
    for each in reversed(chosen):  # Oldest first, so that an interruption does not set the task back.
        api.delete(
            "/tasks/{task_id}/checkpoints/{checkpoint_id}", task_id=each["task_id"], checkpoint_id=each["id"]
        )
        left = f"; its files stay in {each['folder']}" if each["folder"] else ""
        output.note(f"Deleted {fetching.describe(each)}{left}")
    if not chosen:
        output.note("The task has no checkpoint.")


def _row(checkpoint: Record) -> tuple[object, ...]:
    return (
        checkpoint["step"],
        checkpoint["attempt"],
        in_units(checkpoint["size"]),
        checkpoint["file_count"],
        output.duration(checkpoint["seconds"]),
        output.ago(checkpoint["created_at"]),
        checkpoint["folder"] or checkpoint["output_uri"] or "the default store",
    )
