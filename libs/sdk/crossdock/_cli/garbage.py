"""`crossdock gc`."""

from typing import Annotated, Optional

import typer

from crossdock._api import Api, Record, default_api
from crossdock._cli import output
from crossdock._cli.output import JsonFlag
from crossdock._limits import in_units
from crossdock.errors import Unavailable

_TIMEOUT = 600


def gc(
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would go, and change nothing.")
    ] = False,
    grace: Annotated[
        Optional[str],
        typer.Option(
            metavar="TIME",
            help="Keep files that were sent or asked for within this time. It must be longer than any "
            "upload under way has taken. Default: the registry's, 24h unless set.",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Remove your team's stored files that no model, dataset, checkpoint, task or pipeline refers to."""
    api = default_api()
    report = (
        api.get("/garbage", query={"grace": grace}, timeout=_TIMEOUT) if dry_run else _collect(api, grace)
    )
    if as_json:
        output.print_json(report)
    else:
        print(f"{'Would remove' if dry_run else 'Removed'} {_amount(report['files'], report['size'])}.")
        if report["recent_files"]:
            recent = _amount(report["recent_files"], report["recent_size"])
            print(f"Unused, but within the grace of {output.duration(round(report['grace']))}: {recent}.")
    if report["problems"]:
        raise Unavailable(f"some files stay for now: {'; '.join(report['problems'])}")


def _collect(api: Api, grace: Optional[str]) -> Record:
    files = size = 0
    while True:
        report: Record = api.delete("/garbage", query={"grace": grace}, timeout=_TIMEOUT)
        files, size = files + report["files"], size + report["size"]
        if not report["more"]:
            return {**report, "files": files, "size": size}
        output.note(f"{_amount(files, size)} so far")


def _amount(files: int, size: int) -> str:
    return f"{files:,} file{'s' * (files != 1)} ({in_units(size)})"
