"""`crossdock offline`."""

from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated, Optional

import typer

from crossdock._api import Api, Record, default_api, patience_or
from crossdock._cli import output
from crossdock._cli.output import JsonFlag
from crossdock._limits import in_units
from crossdock._offline import folder, uploading
from crossdock._offline.folder import RunFolder
from crossdock.errors import Conflict, CrossdockError, Invalid, NotLoggedIn

app = typer.Typer(help="Upload runs that were recorded with no connection.")

_RUN_HELP = "A task's id or the start of it, or a run's folder."
_PATIENCE = 15


@app.command("list")
def list_runs(as_json: JsonFlag = False) -> None:
    """List the runs on this machine that Crossdock does not have in full."""
    runs = []
    for path in folder.paths():
        try:
            runs.append(_described(RunFolder(path)))
        except (Invalid, OSError) as error:
            output.note(f"warning: {error}")
    runs.sort(key=lambda run: str(run["started_at"]), reverse=True)
    if as_json:
        return output.print_json(runs)
    rows = (
        (
            run["id"][:8],
            run["name"],
            run["project"],
            output.status(run["status"]),
            output.ago(run["started_at"]),
            in_units(run["size"]),
            ", team ".join(filter(None, (run["url"], run["team"]))) or "any server",
        )
        for run in runs
    )
    columns = ("id", "name", "project", "status", "started", "size", "for")
    return output.print_table(columns, rows, "No run waits to be uploaded.")


@app.command()
def upload(
    runs: Annotated[
        Optional[list[str]],
        typer.Argument(metavar="[RUN]...", help=f"{_RUN_HELP} Default: all that have ended."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Send it even if it was recorded for another server or team.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Upload runs. If that is cut short, run it again."""
    if force and not runs:
        raise Invalid("--force needs the runs that it is meant for", "`crossdock offline list` shows them.")
    paths = [folder.locate(run) for run in runs] if runs else folder.paths()
    results = []
    if paths:
        default_api().get("/whoami")  # Said once, and soon, if there is still no connection.
        api = Api(default_api().credentials, patience_or(_PATIENCE))
        results = [_upload(api, path, force, named=bool(runs)) for path in paths]
    if as_json:
        output.print_json([result for result in results if result])
    elif not paths:
        output.note("No run waits to be uploaded.")
    if any(result and result["error"] for result in results):
        raise typer.Exit(1)


@app.command()
def discard(runs: Annotated[list[str], typer.Argument(metavar="RUN...", help=_RUN_HELP)]) -> None:
    """Delete recorded runs from this machine, without uploading them."""
    for path in [folder.locate(run) for run in runs]:
        try:
            run = RunFolder(path)
        except Invalid:
            if path not in folder.paths():  # Only there is a folder known to be a run, however damaged.
                raise
        else:
            if run.end() is None:
                raise Conflict(f"run {run.id[:8]} is still running", "End its script first.")
        try:
            folder.remove(path)
        except OSError as error:
            raise Invalid(f"{path} cannot be deleted: {error.strerror}") from None
        output.note(f"Discarded {path}.")


def _upload(api: Api, path: Path, force: bool, named: bool) -> Optional[Record]:
    label = str(path)
    try:
        run = RunFolder(path)
        label = f'Run {run.id[:8]} "{run.facts["task"]["name"]}"'
        if not named and run.end() is None:
            output.note(f"{label} is still running, and is left alone.")
            return None
        uploading.upload(api, run, force)
        status = api.get("/tasks/{task_id}/state", task_id=run.id)["status"]
    except NotLoggedIn:
        raise
    except CrossdockError as error:
        if not named and not path.exists():  # Another upload was quicker.
            return None
        output.note("\n".join(filter(None, (f"error: {label} is kept: {error.message}", error.remedy))))
        return {"folder": str(path), "id": None, "status": None, "error": error.message}
    left = f" Its folder {path} can be deleted." if path.exists() else ""
    output.note(f"{label} is uploaded: {status}.{left}")
    return {"folder": str(path), "id": run.id, "status": status, "error": None}


def _described(run: RunFolder) -> Record:
    end, task = run.end(), run.facts["task"]
    return {
        "id": run.id,
        "name": task["name"],
        "project": task.get("project", "Default"),
        "status": end["outcome"] if end else "running",
        "failure": end and end["failure"],
        "started_at": _stamp(run.facts["began"]),
        "ended_at": end and _stamp(end["time"]),
        "size": sum(_size(path) for path in run.path.rglob("*")),
        "url": run.facts["url"],
        "team": run.facts["team"],
        "folder": str(run.path),
    }


def _size(path: Path) -> int:
    try:
        return 0 if path.is_dir() else path.stat().st_size
    except FileNotFoundError:  # A run that is running replaces its files.
        return 0


def _stamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, timezone.utc).isoformat()
