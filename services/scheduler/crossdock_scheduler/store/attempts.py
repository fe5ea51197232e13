"""Attempts."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from asyncpg import Record
from pydantic import Field

from crossdock_chassis.database import Queries, Transaction
from crossdock_chassis.problems import NotFound
from crossdock_proto import events
from crossdock_proto.attempts import Attempt, Failure, Standing
from crossdock_proto.base import Contract, now
from crossdock_proto.groups import Launcher, Meeting
from crossdock_proto.messages import MessageType
from crossdock_proto.resources import Resources
from crossdock_proto.setup import Target
from crossdock_proto.volumes import Mount
from crossdock_scheduler.policy.retrying import Try
from crossdock_scheduler.store import journeys, tasks


class StoredAttempt(Attempt):
    task_id: str
    traceparent: str
    """The task's span when this attempt was made."""
    claimant: str | None = None
    meeting: Meeting | None = None
    abort_reason: str | None = None
    """Set once an abort is asked for."""
    paused: bool = False
    move_reason: str | None = None
    """Set once Crossdock itself preempts or withdraws it."""
    reported: Failure | None = None
    """From a runner that cannot know the cause, until the launcher tells it."""
    node_at: datetime | None = None
    grace: float = 0
    start_deadline: float = 0
    fault_retries: int = 0


Locked = tuple[tasks.Head, StoredAttempt]


class Placement(Contract):
    target: Target
    queue_resources: Resources
    image: str | None
    patience: float
    launcher: Launcher | None = None
    processes: int | None = None
    replica: bool = False
    volumes: list[Mount] = Field(default_factory=list)


_COLUMNS = ", ".join(StoredAttempt.model_fields)
_KEPT = frozenset(StoredAttempt.model_fields)
_OF_TASK = ", ".join(f'tasks."{field}"' for field in tasks.Head.model_fields)
_OF_ATTEMPT = ", ".join(f"attempts.{field}" for field in StoredAttempt.model_fields)
_LOCK = f"""
SELECT {_OF_TASK}, {_OF_ATTEMPT}
FROM attempts JOIN tasks ON tasks.id = task_id WHERE attempts.id = {{}}
ORDER BY task_id FOR NO KEY UPDATE OF tasks, attempts
"""


def watch_key(attempt_id: str) -> str:
    return f"attempt:{attempt_id}"


async def find(db: Queries, attempt_id: str) -> StoredAttempt | None:
    return _read(await db.fetchrow(f"SELECT {_COLUMNS} FROM attempts WHERE id = $1", attempt_id))


async def get(db: Queries, attempt_id: str) -> StoredAttempt:
    if attempt := await find(db, attempt_id):
        return attempt
    raise NotFound(f"there is no attempt {attempt_id}")


async def live(db: Queries, task_id: str) -> StoredAttempt | None:
    return _read(
        await db.fetchrow(f"SELECT {_COLUMNS} FROM attempts WHERE task_id = $1 AND ended_at IS NULL", task_id)
    )


async def lock(tx: Transaction, attempt_id: str) -> Locked:
    return (await lock_each(tx, [attempt_id]))[0]


async def lock_each(tx: Transaction, attempt_ids: Sequence[str]) -> list[Locked]:
    found = {attempt.id: (task, attempt) for task, attempt in await lock_many(tx, attempt_ids)}
    for missing in set(attempt_ids) - found.keys():
        raise NotFound(f"there is no attempt {missing}")
    return [found[each] for each in attempt_ids]


async def lock_many(tx: Transaction, attempt_ids: Sequence[str], *, if_free: bool = False) -> list[Locked]:
    """An attempt changes only under its task's lock. Locks are taken in the order of the tasks' ids."""
    skipping = "SKIP LOCKED" * if_free
    if len(attempt_ids) == 1:  # Postgres plans a list anew each time, which costs more than the rest.
        rows = await tx.fetch(_LOCK.format("$1") + skipping, attempt_ids[0])
    else:
        rows = await tx.fetch(_LOCK.format("ANY($1)") + skipping, attempt_ids) if attempt_ids else []
    split = len(tasks.Head.model_fields)
    return [
        (tasks.Head.read(dict(columns[:split])), StoredAttempt.read(dict(columns[split:])))
        for columns in (list(row.items()) for row in rows)
    ]


def insert(tx: Transaction, attempt_id: str, task: tasks.Head, number: int, **columns: Any) -> StoredAttempt:
    columns |= {"id": attempt_id, "task_id": task.id, "number": number, "traceparent": task.traceparent}
    columns |= {"team": task.team, "user": task.user, "project": task.project}
    columns.setdefault("created_at", now())
    names = ", ".join(f'"{column}"' for column in columns)
    places = ", ".join(f"${place}" for place in range(1, 1 + len(columns)))
    tx.defer(task.id, f"INSERT INTO attempts ({names}) VALUES ({places})", *columns.values())
    return StoredAttempt.read(columns)


async def count(db: Queries, task_id: str) -> int:
    return int(await db.fetchval("SELECT count(*) FROM attempts WHERE task_id = $1", task_id))


def change(tx: Transaction, attempt: StoredAttempt, **columns: Any) -> StoredAttempt:
    """`attempt` must be locked, and as last returned."""
    assignments = ", ".join(f"{column} = ${number}" for number, column in enumerate(columns, 2))
    tx.defer(
        attempt.task_id, f"UPDATE attempts SET {assignments} WHERE id = $1", attempt.id, *columns.values()
    )
    if columns.keys() & {"stop_by", "ended_at", "meeting"}:
        tx.notify(watch_key(attempt.id))
    return attempt.model_copy(update={key: columns[key] for key in columns.keys() & _KEPT})


def announce(
    tx: Transaction, event: MessageType[events.AttemptState], task: tasks.Head, attempt: StoredAttempt
) -> None:
    state = events.AttemptState.read(
        {
            **vars(attempt),
            "task_version": task.version,
            "task_type": task.type,
            "team": task.team,
            "project": task.project,
        }
    )
    scope = attempt.cluster or "_"
    tx.emit(event, state, subject=attempt.id, team=task.team, scope=scope, traceparent=attempt.traceparent)
    if attempt.cluster and event is not events.ATTEMPT_RELEASED:  # Of that, the launcher has told us.
        tx.notify(work_key(attempt.cluster))


def work_key(cluster: str) -> str:
    """Notified when one of the cluster's attempts needs its launcher to act."""
    return f"work/{cluster}"


async def heard(db: Queries, attempt_id: str) -> StoredAttempt:
    """Only the silence of a run on its user's own machine matters. Of the others, their launchers tell."""
    attempt = await get(db, attempt_id)
    if attempt.cluster is None:
        await db.execute("UPDATE attempts SET heard_at = now() WHERE id = $1", attempt_id)
    return attempt


async def tries(db: Queries, attempt: StoredAttempt, cause: str) -> list[Try]:
    """Those since its task was last enqueued, which is when the trace began, up to this one that ends by `cause`."""
    rows = await db.fetch(
        """SELECT coalesce(failure ->> 'cause', $3), move_reason IS NOT NULL, checkpoint_step, claimant IS NOT NULL
        FROM attempts WHERE task_id = $1 AND traceparent = $2 ORDER BY number""",
        attempt.task_id,
        attempt.traceparent,
        cause,
    )
    return [Try(*row) for row in rows]


async def use(db: Queries) -> dict[str, Resources]:
    """What each cluster's attempts hold. Derived, never counted."""
    rows = await db.fetch(
        """SELECT cluster, nullif(sum(gpu::numeric), 0)::float8, sum(cpu::numeric)::float8, nullif(sum(memory), 0)
        FROM attempts WHERE released_at IS NULL AND cluster IS NOT NULL GROUP BY cluster"""
    )
    return {
        cluster: Resources.model_construct(gpu=gpu, cpu=cpu, memory=None if memory is None else int(memory))
        for cluster, gpu, cpu, memory in rows
    }


async def holding_room(db: Queries, clusters: Sequence[str], urgent: bool) -> list[Record]:
    return await db.fetch(
        """SELECT id AS attempt_id, task_id, team, "user", cluster, placement, resources, nodes, time_limit,
            grace, start_deadline, job, job_state, job_reason, outcome, claimant IS NOT NULL AS claimed,
            CASE WHEN job IS NULL THEN traceparent END AS traceparent,
            CASE WHEN overdue THEN 'gone' ELSE 'run' END AS wanted
        FROM attempts WHERE released_at IS NULL AND cluster = ANY($1)
            AND (NOT $2 OR job_state IS NULL OR ended_at IS NOT NULL OR overdue)
        ORDER BY created_at""",
        clusters,
        urgent,
    )


async def unclaimed(db: Queries, cluster: str) -> list[str]:
    query = """SELECT id FROM attempts
        WHERE cluster = $1 AND released_at IS NULL AND ended_at IS NULL AND claimant IS NULL"""
    return [row["id"] for row in await db.fetch(query, cluster)]


async def replicas_unaware(db: Queries, drained: Collection[str]) -> list[str]:
    """Those with no deadline to leave by, whose task does not say rightly whether their cluster is drained."""
    rows = await db.fetch(
        """SELECT attempts.id FROM attempts JOIN tasks ON tasks.id = task_id
        WHERE released_at IS NULL AND attempts.ended_at IS NULL AND attempts.ask::jsonb @> '{"replica": true}'
            AND leaving ->> 'by' IS NULL AND (attempts.cluster = ANY($1)) = (leaving IS NULL)""",
        list(drained),
    )
    return [row["id"] for row in rows]


async def due(db: Queries, silent_since: datetime | None) -> list[str]:
    """Those past their deadline to stop, and those on users' machines not heard from since `silent_since`."""
    rows = await db.fetch(
        """SELECT id FROM attempts
        WHERE released_at IS NULL AND NOT overdue AND (stop_by <= now() OR (cluster IS NULL AND heard_at < $1))""",
        silent_since,
    )
    return [row["id"] for row in rows]


async def slow_to_start(db: Queries) -> list[str]:
    """Those whose node was still making ready when their launcher reported after their deadline."""
    rows = await db.fetch(
        """SELECT id FROM attempts JOIN launchers USING (cluster)
        WHERE released_at IS NULL AND ended_at IS NULL AND claimant IS NULL AND job_state = 'starting'
            AND problem IS NULL AND node_at + make_interval(secs => start_deadline) < seen_at"""
    )
    return [row["id"] for row in rows]


async def rendered(db: Queries, task_id: str, number: int) -> str | None:
    row = await db.fetchrow(
        "SELECT rendered FROM attempts WHERE task_id = $1 AND number = $2", task_id, number
    )
    if row is None:
        raise NotFound(f"task {task_id[:8]} has no attempt {number}")
    text: str | None = row["rendered"]
    return text


async def standing(db: Queries, attempt_id: str) -> Standing:
    row = await db.fetchrow(
        """SELECT attempts.id AS attempt_id, task_id, attempts.team, number, attempts.ended_at, attempts.traceparent,
            attempts.cluster IS NULL AS local,
            visible_tasks.project, spec -> 'secrets' AS secrets, spec -> 'code' ->> 'secret' AS code_secret
        FROM attempts JOIN visible_tasks ON visible_tasks.id = task_id WHERE attempts.id = $1""",
        attempt_id,
    )
    if row is None:
        raise NotFound(f"there is no attempt {attempt_id}")
    secrets = [*row["secrets"], *filter(None, [row["code_secret"]])]
    run = journeys.stage_traceparent(row["traceparent"], attempt_id, "run")
    return Standing.read({**row, "secrets": secrets, "traceparent": run})


def _read(row: Record | None) -> StoredAttempt | None:
    return None if row is None else StoredAttempt.read(dict(row))
