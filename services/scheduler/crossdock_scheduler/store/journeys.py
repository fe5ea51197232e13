"""The spans of each task's trace, kept so that a journey can be shown with no tracing server."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from crossdock_chassis.database import Queries, Transaction
from crossdock_proto.traces import Journey, Span
from crossdock_scheduler.store.tasks import Head

_MOST_SPANS = 5000
_SERVICES = {"admission": "scheduler", "cluster": "scheduler"}

_SAVE = """
INSERT INTO spans VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
ON CONFLICT (trace_id, span_id) DO UPDATE SET ended_at = $8, error = $9, attributes = $10
WHERE spans.ended_at IS NULL AND spans.team = $6
"""
_CLOSE = "UPDATE spans SET ended_at = greatest(started_at, $1), error = $2 WHERE ended_at IS NULL AND {} RETURNING *"
_DESCENDANTS = """
WITH RECURSIVE tree AS (
    SELECT * FROM spans WHERE trace_id = $1 AND span_id = $2
    UNION SELECT spans.* FROM spans JOIN tree ON spans.trace_id = $1 AND spans.parent_id = tree.span_id
    WHERE spans.team = tree.team
)
SELECT * FROM tree LIMIT $3
"""


def stage_traceparent(task_traceparent: str, attempt_id: str, stage: str) -> str:
    """Known before the stage is reported, so that an upload can name it as its parent."""
    span_id = hashlib.sha256(f"{attempt_id}/{stage}".encode()).hexdigest()[:16]
    return f"00-{task_traceparent.split('-')[1]}-{span_id}-01"


async def save(tx: Transaction, span: Span, stage_of: str | None = None) -> None:
    await tx.execute(_SAVE, *dict(span).values(), stage_of)


async def begin(tx: Transaction, task: Head, parent: str | None, at: datetime, **attributes: str) -> str:
    """Open the task's own span, and return its traceparent."""
    span = Span.begin(
        "task",
        parent=parent,
        service="scheduler",
        team=task.team,
        at=at,
        task_id=task.id,
        task=task.name,
        **attributes,
    )
    await save(tx, span)
    return span.traceparent


async def enter(
    tx: Transaction, task: Head, stage: str, at: datetime, attempt_id: str | None = None, **attributes: str
) -> bool:
    """End the open stage and begin this one. False if the attempt has entered it before."""
    service = _SERVICES.get(stage, "runner")
    span = Span.begin(stage, parent=task.traceparent, service=service, team=task.team, at=at, **attributes)
    if attempt_id:
        span.span_id = stage_traceparent(span.traceparent, attempt_id, stage).split("-")[2]
        if await tx.fetchval(
            "SELECT true FROM spans WHERE trace_id = $1 AND span_id = $2", span.trace_id, span.span_id
        ):
            return False
    for before in await _close(tx, "stage_of = $3", at, None, task.id):
        span.started_at = before.ended_at or at
    await save(tx, span, task.id)
    return True


async def end(tx: Transaction, task: Head, at: datetime, error: str | None) -> None:
    if task.traceparent:
        await _close(tx, "stage_of = $3", at, error, task.id)
        await _close(tx, "trace_id = $3 AND span_id = $4", at, error, *task.traceparent.split("-")[1:3])


async def of(db: Queries, task: Head) -> Journey:
    if task.traceparent is None:
        return Journey(trace_id=None, spans=[])
    _, trace_id, root_id, _ = task.traceparent.split("-")
    spans = [Span.read(dict(row)) for row in await db.fetch(_DESCENDANTS, trace_id, root_id, _MOST_SPANS)]
    return Journey(trace_id=trace_id, spans=list(_in_order(spans)))


def _in_order(spans: list[Span]) -> Iterator[Span]:
    """The first of `spans` is their root."""
    children = defaultdict(list)
    for span in sorted(spans[1:], key=lambda span: (span.started_at, span.ended_at is None, span.ended_at)):
        children[span.parent_id].append(span)
    unvisited = spans[:1]
    while unvisited:
        yield (span := unvisited.pop())
        unvisited += reversed(children[span.span_id])


async def _close(
    tx: Transaction, condition: str, at: datetime, error: str | None, *values: str
) -> list[Span]:
    closed = [Span.read(dict(row)) for row in await tx.fetch(_CLOSE.format(condition), at, error, *values)]
    for span in closed:
        tx.export(span)
    return closed
