"""The spans of each task's trace, kept so that a journey can be shown with no tracing server."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from crossdock_chassis.database import Queries, Transaction
from crossdock_proto.traces import Journey, Span
from crossdock_scheduler.store.tasks import Head

_MOST_SPANS = 5000
_SERVICES = dict.fromkeys(("admission", "cluster"), "scheduler")

_SAVE = """
INSERT INTO spans VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
ON CONFLICT (trace_id, span_id) DO UPDATE SET ended_at = $8, error = $9, attributes = $10
WHERE spans.ended_at IS NULL AND spans.team = $6
"""
# No row if the stage was entered before. Otherwise one, with the stage that this ended, if there was one.
_ENTER = """
WITH fresh AS (
    SELECT NOT EXISTS (SELECT FROM spans WHERE trace_id = $1 AND span_id = $2) AS yes
), closed AS (
    UPDATE spans SET ended_at = greatest(started_at, $7), error = $8
    WHERE stage_of = $10 AND ended_at IS NULL AND (SELECT yes FROM fresh) RETURNING *
), opened AS (
    INSERT INTO spans
    SELECT $1, $2, $3, $4, $5, $6, coalesce((SELECT ended_at FROM closed), $7), NULL, NULL, $9, $10
    FROM fresh WHERE yes RETURNING true
)
SELECT closed.* FROM opened LEFT JOIN closed ON true
"""
_END = """
UPDATE spans SET ended_at = greatest(started_at, $1), error = $2
WHERE ended_at IS NULL AND trace_id = $4 AND span_id = ANY(
    ARRAY[$5, (SELECT span_id FROM spans WHERE stage_of = $3 AND ended_at IS NULL)]
) RETURNING *
"""
_DESCENDANTS = """
WITH RECURSIVE tree AS (
    SELECT * FROM spans WHERE trace_id = $1 AND span_id = $2 AND team = $4
    UNION SELECT spans.* FROM spans JOIN tree ON spans.trace_id = $1 AND spans.parent_id = tree.span_id
    WHERE spans.team = tree.team
)
SELECT * FROM tree LIMIT $3
"""


def stage_traceparent(task_traceparent: str, attempt_id: str, stage: str) -> str:
    """Known before the stage is reported, so that an upload can name it as its parent."""
    span_id = hashlib.sha256(f"{attempt_id}/{stage}".encode()).hexdigest()[:16]
    return f"00-{task_traceparent.split('-')[1]}-{span_id}-01"


def save(tx: Transaction, span: Span, task_id: str | None = None) -> None:
    tx.defer(task_id, _SAVE, *dict(span).values())


def begin(tx: Transaction, task: Head, parent: str | None, at: datetime, **attributes: str) -> str:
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
    save(tx, span, task.id)
    return span.traceparent


def enter(
    tx: Transaction,
    task: Head,
    stage: str,
    at: datetime,
    attempt_id: str | None = None,
    error: str | None = None,
    **attributes: str,
) -> None:
    """End the open stage, with `error`, and begin this one."""
    tx.defer(task.id, _ENTER, *_entry(task, stage, at, attempt_id, error, attributes), then=tx.export)


async def enter_once(tx: Transaction, task: Head, stage: str, at: datetime, attempt_id: str) -> bool:
    """False if the attempt has entered it before."""
    rows = await tx.fetch(_ENTER, *_entry(task, stage, at, attempt_id, None, {}))
    for row in rows:
        tx.export(row)
    return bool(rows)


def end(tx: Transaction, task: Head, at: datetime, error: str | None) -> None:
    if task.traceparent:
        tx.defer(task.id, _END, at, error, task.id, *task.traceparent.split("-")[1:3], then=tx.export)


def _entry(
    task: Head,
    stage: str,
    at: datetime,
    attempt_id: str | None,
    error: str | None,
    attributes: dict[str, str],
) -> tuple[object, ...]:
    service = _SERVICES.get(stage, "runner")
    span = Span.begin(stage, parent=task.traceparent, service=service, team=task.team, at=at, **attributes)
    span_id = (
        stage_traceparent(span.traceparent, attempt_id, stage).split("-")[2] if attempt_id else span.span_id
    )
    return (
        span.trace_id,
        span_id,
        span.parent_id,
        stage,
        service,
        task.team,
        at,
        error,
        span.attributes,
        task.id,
    )


async def of(db: Queries, task: Head) -> Journey:
    if task.traceparent is None:
        return Journey(trace_id=None, spans=[])
    return await under(db, task.team, task.traceparent)


async def under(db: Queries, team: str, traceparent: str) -> Journey:
    _, trace_id, root_id, _ = traceparent.split("-")
    rows = await db.fetch(_DESCENDANTS, trace_id, root_id, _MOST_SPANS, team)
    spans = [Span.read(dict(row)) for row in rows]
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
