"""`crossdock task artifacts`."""

import os
from pathlib import Path
from typing import Annotated, Optional

import typer

from crossdock._api import Record, default_api
from crossdock._cli import output
from crossdock._cli.output import JsonFlag
from crossdock._cli.task_output import TaskId
from crossdock._limits import in_units
from crossdock.errors import Invalid, NotFound


def artifacts(
    task: TaskId,
    name: Annotated[Optional[str], typer.Argument(help="Download this one.")] = None,
    to: Annotated[
        Optional[str],
        typer.Option("--output", "-o", metavar="PATH", help="Where to. Default: its own name, here."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List a task's artifacts, or download one."""
    from crossdock._artifacts import Artifact

    if to and name is None:
        raise Invalid("--output needs the name of the artifact to download")
    api = default_api()
    found = api.get("/tasks/{task_id}", task_id=task)
    if name is None:
        return output.print_json(found["artifacts"]) if as_json else _print(found["artifacts"])
    if name not in found["artifacts"]:
        short = found["id"][:8]
        raise NotFound(
            f'task {short} has no artifact "{name}"', f"`crossdock task artifacts {short}` lists them."
        )
    record = found["artifacts"][name]
    try:
        path = _destination(record, to)
        Artifact(api, name, record).copy_to(path)
    except OSError as error:
        raise Invalid(f"{error.filename or to or '.'} cannot be written: {error.strerror}") from None
    return output.print_json({**record, "path": str(path)}) if as_json else print(output.text(path).plain)


def _print(records: Record) -> None:
    rows = (
        (
            name,
            record["type"],
            record["file"] and in_units(record["file"]["size"]),
            record["filename"] or record["uri"],
            output.ago(record["created_at"]),
            ", ".join(f"{key}={value}" for key, value in record["metadata"].items()),
        )
        for name, record in sorted(records.items())
    )
    output.print_table(("name", "type", "size", "file", "created", "metadata"), rows, "It has no artifacts.")


def _destination(record: Record, given: Optional[str]) -> Path:
    """Only a file that the user named is replaced. A name that the task chose makes no hidden file."""
    archive = record["type"] == "archive"
    own = Path(record["filename"]).name.removesuffix(".zip" * archive).lstrip(".") or "artifact"
    to = Path(given) if given else None
    if to and (archive or not (to.is_dir() or str(given).endswith(os.sep))):
        if archive and to.exists() and (not to.is_dir() or any(to.iterdir())):
            raise Invalid(f"{to} is not an empty folder", "Name a new one.")
        return to.absolute()
    path = (to or Path.cwd()).absolute() / own
    if os.path.lexists(path):
        raise Invalid(f"{path} exists", "Name a place with --output.")
    return path
