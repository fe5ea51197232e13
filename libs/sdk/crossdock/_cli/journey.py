"""`crossdock task journey`: a task's trace as a timeline."""

from collections import Counter
from datetime import datetime, timezone
from typing import Optional

from rich.text import Text

from crossdock._api import Record, default_api
from crossdock._cli import output
from crossdock._cli.output import JsonFlag
from crossdock._cli.task_output import TaskId
from crossdock._limits import in_units

_BAR = 24


def journey(task: TaskId, as_json: JsonFlag = False) -> None:
    """Show where the time went, from enqueue to the endpoint that serves its model."""
    found = default_api().get("/tasks/{task_id}/journey", task_id=task)
    return output.print_json(found) if as_json else print_journey(found)


def print_journey(found: Record) -> None:
    spans = _with_attempts(found["spans"])
    if not spans:
        return output.note("The task has not been enqueued.")
    origin = output.moment(spans[0]["started_at"])

    def since_origin(stamp: Optional[str]) -> float:
        return max(
            0.0, ((output.moment(stamp) if stamp else datetime.now(timezone.utc)) - origin).total_seconds()
        )

    # A replica goes on serving for days, and must not flatten the rest.
    ends = [since_origin(span["ended_at"] or span["started_at"]) for span in spans]
    scale = _BAR / max(*ends, since_origin(spans[0]["ended_at"]), 1e-3)
    depths: dict[str, int] = {}
    rows = []
    for span in spans:
        depth = depths[span["span_id"]] = depths.get(span["parent_id"], -1) + 1
        start, end = since_origin(span["started_at"]), since_origin(span["ended_at"])
        took = output.duration(max(0.0, end - start)) + ("" if span["ended_at"] else "+")
        rows.append(
            (
                "  " * depth + span["name"],
                output.duration(start),
                took,
                _bar(start * scale, end * scale, span),
                _detail(span),
            )
        )
    output.print_table(("stage", "start", "took", "", "detail"), rows)
    return print(f"trace {found.get('url') or found['trace_id']}")


def _with_attempts(spans: list[Record]) -> list[Record]:
    """Puts the stages of a task that had several attempts under a row for each. Waits in the queue lie between."""
    placed = Counter(span["parent_id"] for span in spans if "attempt" in span["attributes"])
    current: dict[str, Record] = {}
    rows = []
    for span in spans:
        task, attributes = span["parent_id"], dict(span["attributes"])
        if (number := attributes.pop("attempt", None)) and placed[task] > 1:
            name = f"attempt {number}"
            current[task] = {
                **span,
                "name": name,
                "span_id": f"{task} {name}",
                "attributes": attributes,
                "error": None,
            }
            rows.append(current[task])
            attributes = {}
        elif span["name"] == "admission":
            current.pop(task, None)
        row = {**span, "attributes": attributes}
        if attempt := current.get(task):
            attempt.update(ended_at=span["ended_at"], error=span["error"] or attempt["error"])
            row.update(parent_id=attempt["span_id"], error=None)
        rows.append(row)
    return rows


def _bar(start: float, end: float, span: Record) -> Text:
    first = min(int(start), _BAR - 1)
    length = max(1, min(round(end), _BAR) - first)
    return Text(
        " " * first + ("█" if span["ended_at"] else "░") * length, style="red" if span["error"] else "cyan"
    )


def _detail(span: Record) -> str:
    shown = [
        in_units(int(value)) if name == "bytes" else value
        for name, value in span["attributes"].items()
        if not name.endswith("id")
    ]
    return " ".join(", ".join(filter(None, (*shown, span["error"]))).split())[:60]
