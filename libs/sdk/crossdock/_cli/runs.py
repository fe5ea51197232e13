"""What the commands for pipelines and for sweeps share."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Annotated, Optional

import typer

from crossdock._api import Record, default_api
from crossdock._cli import journey, output
from crossdock._runs.run import Run

Statuses = Annotated[Optional[list[str]], typer.Option("--status", help="Any of these. Repeatable.")]
Limit = Annotated[int, typer.Option(min=1, help="How many to show.")]
Reason = Annotated[str, typer.Option(help="Why, for whoever looks at it later.")]
WaitFlag = Annotated[bool, typer.Option("--wait", help="Wait for its end; exit 0 only if it completed.")]

_ORDER = ("completed", "reused", "running", "pending", "queued", "waiting")


def print_list(found: Iterable[Record], limit: int, members: str, as_json: bool, empty: str) -> None:
    records = list(islice(found, limit))
    if as_json:
        return output.print_json(records)
    rows = (
        (
            each["id"][:8],
            each["name"],
            each["project"],
            output.status(each["status"]),
            counts(each),
            each["user"],
            output.ago(each["created_at"]),
        )
        for each in records
    )
    return output.print_table(("id", "name", "project", "status", members, "user", "created"), rows, empty)


def heading(run: Record) -> dict[str, object]:
    stopping = "stopping: " * (run["status"] == "running")
    return {
        "id": run["id"],
        "name": run["name"],
        "project": run["project"],
        "status": output.status(run["status"]),
        "reason": run["reason"] and stopping + run["reason"],
        "created": f"{output.ago(run['created_at'])} by {run['user']}",
        "took": run["ended_at"] and took(run["created_at"], run["ended_at"]),
    }


def counts(run: Record) -> str:
    ordered = sorted(run["counts"], key=lambda status: (*_ORDER, status).index(status))
    return ", ".join(f"{run['counts'][status]} {status}" for status in ordered)


def took(start: Optional[str], end: Optional[str]) -> str:
    if start is None or end is None:
        return output.ago(start).replace(" ago", "+")
    return output.duration(max(1, round((output.moment(end) - output.moment(start)).total_seconds())))


def finish(run: Run, noun: str, wait: bool, as_json: bool, show: Callable[[Record], None]) -> None:
    """After a wait, the exit status is 0 only if it completed."""
    try:
        completed = not wait or run.wait(raise_on_failure=False)
    except KeyboardInterrupt:
        output.note(f"\nThe {noun} goes on. Stop it with `crossdock {noun} abort {run.id[:8]}`.")
        raise typer.Exit(130) from None
    (output.print_json if as_json else show)(run.record)
    if not completed:
        raise typer.Exit(1)


def print_journey(run: Run, as_json: bool) -> None:
    found = default_api().get("/journeys/{traceparent}", traceparent=run.record["traceparent"])
    return output.print_json(found) if as_json else journey.print_journey(found)
