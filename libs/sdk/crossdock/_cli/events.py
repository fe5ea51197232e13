"""`crossdock events`."""

import json
import time
from collections.abc import Iterator
from typing import Annotated, Optional

import typer

from crossdock._api import Api, Record, default_api
from crossdock._cli import output
from crossdock._cli.output import JsonFlag
from crossdock._event_text import describe, type_name
from crossdock.errors import Unavailable

app = typer.Typer(help="Your team's events: tasks, models, endpoints, pipelines and sweeps.")

Types = Annotated[
    Optional[list[str]],
    typer.Option("--type", help="Only this type, such as task.failed or 'task.*'. Repeatable."),
]
Projects = Annotated[
    Optional[list[str]],
    typer.Option("--project", help="Only this project and those nested in it. Repeatable."),
]
_CURSOR = "Start after this event's cursor, or at `oldest` or `now`."
_PAGE = 500


@app.command()
def follow(
    cursor: Annotated[str, typer.Option(help=_CURSOR)] = "now",
    types: Types = None,
    projects: Projects = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each event as a line of JSON.")] = False,
) -> None:
    """Print events as they happen, until interrupted. An outage loses none and repeats none."""
    api, filters = default_api(), {"type": types, "project": projects, "limit": _PAGE}
    page = api.get("/events", query={**filters, "cursor": cursor})
    output.note("Following events. Ctrl-C stops.")
    try:
        while True:
            for event in page["items"]:
                print(json.dumps(event) if as_json else _line(event), flush=True)
                cursor = event["cursor"]
            cursor = page["next_cursor"]
            page = _next_page(api, {**filters, "cursor": cursor})
    except KeyboardInterrupt:
        output.note(f"To go on from here, add --cursor {cursor}")
        raise typer.Exit(130) from None


def _next_page(api: Api, query: Record) -> Record:
    try:
        return dict(api.get("/events", query={**query, "wait": 30}))
    except Unavailable as error:
        output.note(f"{error.message}; trying again.")
    while True:
        try:
            page = dict(api.get("/events", query=query))
        except Unavailable:
            time.sleep(1)
        else:
            output.note("Following again.")
            return page


@app.command("list")
def list_events(
    cursor: Annotated[Optional[str], typer.Option(help=f"{_CURSOR} Default: show the latest.")] = None,
    types: Types = None,
    projects: Projects = None,
    limit: Annotated[int, typer.Option(min=1, max=_PAGE, help="At most this many.")] = 50,
    as_json: JsonFlag = False,
) -> None:
    """List events of the last 7 days, oldest first."""
    found = list(_listed(default_api(), {"type": types, "project": projects}, cursor, limit))
    if as_json:
        return output.print_json(found)
    return output.print_table(("cursor", "time", "type", "event"), map(_row, found), "There are no events.")


def _listed(api: Api, filters: Record, cursor: Optional[str], limit: int) -> Iterator[Record]:
    start: Record = {"last": limit} if cursor is None else {"cursor": cursor}
    while True:
        page = api.get("/events", query={**filters, **start, "limit": limit})
        yield from page["items"]
        start, limit = {"cursor": page["next_cursor"]}, limit - len(page["items"])
        if not (limit and page["more"]):
            return


def _row(event: Record) -> tuple[str, str, str, str]:
    when = f"{output.moment(event['time']).astimezone():%Y-%m-%d %H:%M:%S}"
    return event["cursor"], when, type_name(event["type"]), describe(event)


def _line(event: Record) -> str:
    return output.text("{}  {}  {:<18}  {}".format(*_row(event))).plain
