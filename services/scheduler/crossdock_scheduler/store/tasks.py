"""Tasks. Every change goes through `change`, which checks it and announces it."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from asyncpg import Record

from crossdock_chassis import paging
from crossdock_chassis.database import Queries, Transaction
from crossdock_chassis.problems import Conflict, NotFound
from crossdock_chassis.task_edits import spec_of
from crossdock_proto import events
from crossdock_proto.base import now
from crossdock_proto.messages import MessageType
from crossdock_proto.tasks import MetricsSummary, NewProject, Task, TaskSpec
from crossdock_scheduler import lifecycle
from crossdock_scheduler.store import projects


class Head(events.TaskState):
    """A task without its bulky parts."""

    traceparent: str | None
    started_at: datetime | None


class New(NamedTuple):
    id: str
    team: str
    user: str
    spec: TaskSpec


_HEAD = ", ".join(f'"{field}"' for field in Head.model_fields)
_IN_HEAD = frozenset(Head.model_fields)
_INSERT = f"""
INSERT INTO tasks (id, team, "user", project_id, spec)
SELECT $1, $2, $3, id,
    $4::jsonb || jsonb_build_object('output_uri', coalesce(nullif($4 ->> 'output_uri', ''), output_uri))
FROM projects WHERE team = $2 AND name = $4::jsonb ->> 'project'
ON CONFLICT DO NOTHING RETURNING {_HEAD}
"""
# One statement, so that a task and its attempts are of the same moment.
WHOLE = """
SELECT task.*, (
    SELECT coalesce(jsonb_agg(to_jsonb(attempts) - 'rendered' - 'placement' ORDER BY number), '[]')
    FROM attempts WHERE task_id = task.id
) AS attempts
FROM visible_tasks AS task
"""


def watch_key(task_id: str) -> str:
    return f"task:{task_id}"


async def resolve(db: Queries, team: str, prefix: str) -> str:
    return await paging.resolve_id(db, "visible_tasks", "task", team, prefix)


async def get(db: Queries, task_id: str) -> Task:
    return whole(_found(await db.fetchrow(f"{WHOLE} WHERE id = $1", task_id), task_id))


async def get_each(db: Queries, task_ids: Sequence[str]) -> list[Task]:
    found = {
        row["id"]: row for row in await db.fetchmany(f"{WHOLE} WHERE id = $1", [(each,) for each in task_ids])
    }
    return [whole(_found(found.get(each), each)) for each in task_ids]


async def head(db: Queries, task_id: str) -> Head:
    row = await db.fetchrow(f"SELECT {_HEAD} FROM visible_tasks WHERE id = $1", task_id)
    return Head.read(dict(_found(row, task_id)))


async def lock(tx: Transaction, task_id: str, *, even_deleted: bool = False) -> Head:
    table = "tasks" if even_deleted else "visible_tasks"
    row = await tx.fetchrow(f"SELECT {_HEAD} FROM {table} WHERE id = $1 FOR NO KEY UPDATE", task_id)
    return Head.read(dict(_found(row, task_id)))


async def lock_if_free(tx: Transaction, task_ids: Collection[str]) -> dict[str, Head]:
    """Leaves out those that another transaction is changing."""
    query = f"SELECT {_HEAD} FROM tasks WHERE id = $1 FOR NO KEY UPDATE SKIP LOCKED"
    return {
        row["id"]: Head.read(dict(row)) for row in await tx.fetchmany(query, [(each,) for each in task_ids])
    }


async def spec(db: Queries, task_id: str) -> TaskSpec:
    return TaskSpec.read(await db.fetchval("SELECT spec FROM tasks WHERE id = $1", task_id))


async def paused_for(db: Queries, task_id: str) -> str | None:
    awaited: str | None = await db.fetchval("SELECT paused_for FROM tasks WHERE id = $1", task_id)
    return awaited


async def is_taken(db: Queries, task_id: str, team: str) -> bool:
    """Whether the team has already made this task. An id that it cannot have is refused."""
    usable = await db.fetchval(
        "SELECT team = $2 AND deleted_at IS NULL FROM tasks WHERE id = $1", task_id, team
    )
    if usable is False:
        raise Conflict(f"the id {task_id} is taken")
    return usable is not None


async def insert(tx: Transaction, new: Sequence[New]) -> dict[str, Head]:
    """Leaves out those whose id exists."""

    async def into_known_projects(some: Sequence[New]) -> dict[str, Head]:
        rows = [(each.id, each.team, each.user, spec_of(each.spec)) for each in some]
        inserted = await tx.fetchmany(_INSERT, rows) if rows else []
        return {row["id"]: _announce(tx, events.TASK_CREATED, Head.read(dict(row))) for row in inserted}

    made = await into_known_projects(new)
    rest = [each for each in new if each.id not in made]
    for each in rest:
        await projects.ensure(tx, each.team, NewProject(name=each.spec.project))
    return made | await into_known_projects(rest)


async def change(tx: Transaction, task: Head, **columns: Any) -> Head:
    """`task` must be locked, and as last returned."""
    event = lifecycle.event_for(task, columns.get("status", task.status))
    if "deleted_at" in columns:
        event = events.TASK_DELETED
    columns |= {"version": task.version + 1, "updated_at": now()}
    assignments = ", ".join(f"{column} = ${number}" for number, column in enumerate(columns, 2))
    tx.defer(task.id, f"UPDATE tasks SET {assignments} WHERE id = $1", task.id, *columns.values())
    if "spec" in columns:  # Postgres copies parts of it into other columns.
        return _announce(tx, event, await lock(tx, task.id, even_deleted=True))
    return _announce(
        tx, event, task.model_copy(update={key: columns[key] for key in columns.keys() & _IN_HEAD})
    )


def set_metrics(tx: Transaction, task_id: str, summary: MetricsSummary) -> None:
    """A copy of metrics-ingest's facts, which that service has announced already."""
    tx.defer(
        task_id, "UPDATE visible_tasks SET metrics = $2 WHERE id = $1 AND metrics <> $2", task_id, summary
    )


async def counts_by_queue(db: Queries, team: str | None) -> dict[str, tuple[int, int]]:
    """How many are queued, and how many pending or running. With no team, of all."""
    rows = await db.fetch(
        """SELECT queue, count(*) FILTER (WHERE status = 'queued'), count(*) FILTER (WHERE status <> 'queued')
        FROM tasks WHERE team = coalesce($1, team) AND status IN ('queued', 'pending', 'running') GROUP BY queue""",
        team,
    )
    return {queue: (queued, active) for queue, queued, active in rows}


def whole(row: Record) -> Task:
    return Task.read({**row["spec"], **row})


def _found(row: Record | None, task_id: str) -> Record:
    if row is None:
        raise NotFound(f"there is no task {task_id}")
    return row


def _announce(tx: Transaction, event: MessageType[events.TaskState], task: Head) -> Head:
    tx.emit(event, task, subject=task.id, team=task.team, traceparent=task.traceparent)
    tx.notify(watch_key(task.id))
    return task
