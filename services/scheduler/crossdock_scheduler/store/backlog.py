"""The queued tasks, in lanes. The leader reads them once and then only their changes, however many wait."""

from bisect import bisect_left, insort
from collections.abc import Iterable

from asyncpg import Record

from crossdock_chassis.database import Queries, Transaction
from crossdock_scheduler.policy.snapshot import Ask, Promise, Waiting
from crossdock_scheduler.store import asks

_COLUMNS = "priority, date_part('epoch', enqueued_at) AS since, ask, reason"
_IN_LINE = "status = 'queued' AND paused_for IS NULL"
_ALL = f"SELECT id, {_COLUMNS} FROM tasks WHERE {_IN_LINE} ORDER BY priority DESC, enqueued_at"
_TAKE_CHANGES = f"""
WITH taken AS (DELETE FROM backlog_changes RETURNING task_id)
SELECT task_id, queued.* FROM (SELECT DISTINCT task_id FROM taken) AS changed
LEFT JOIN LATERAL (SELECT {_COLUMNS} FROM tasks WHERE id = task_id AND {_IN_LINE} LIMIT 1) AS queued ON true
"""
_FRONTS = f"""
SELECT id, priority, since, ask, reason FROM (
    SELECT id, {_COLUMNS}, row_number() OVER (PARTITION BY ask ORDER BY priority DESC, enqueued_at) AS place
    FROM tasks WHERE {_IN_LINE}
) AS queued WHERE place <= $1 OR id = $2
"""
# A scheduler that freezes while it holds the lock must not keep the next one waiting.
_BEGIN_PASS = """
UPDATE admission SET passes = passes + 1
RETURNING passes, promises, set_config('idle_in_transaction_session_timeout', '6s', true)
"""


class Backlog:
    def __init__(self, rows: Iterable[Record] = ()) -> None:
        self.lanes: dict[Ask, list[Waiting]] = {}
        self.tasks: dict[str, Waiting] = {}
        self.shown: dict[str, str | None] = {}
        """Each task's reason, as stored."""
        self.take(rows)

    def take(self, rows: Iterable[Record]) -> None:
        """A row with no ask is of a task that is no longer queued."""
        for task_id, priority, since, ask, reason in rows:
            if gone := self.tasks.pop(task_id, None):
                lane = self.lanes[gone.ask]
                del lane[bisect_left(lane, gone)], self.shown[task_id]
                if not lane:
                    del self.lanes[gone.ask]
            if ask is not None:
                task = self.tasks[task_id] = Waiting(-priority, since, task_id, asks.read(ask))
                self.shown[task_id] = reason
                insort(self.lanes.setdefault(task.ask, []), task)

    def promises(self, stored: list[list[object]]) -> list[Promise]:
        return [
            Promise(self.tasks[task_id], target, bool(firm))
            for task_id, target, firm in stored
            if isinstance(task_id, str) and isinstance(target, int) and task_id in self.tasks
        ]


class Follower:
    """Keeps a backlog true from pass to pass. After a pass that failed to commit, it must be thrown away."""

    def __init__(self) -> None:
        self.backlog = Backlog()
        self._passes: int | None = None
        self._promises: list[list[object]] = []

    async def begin_pass(self, tx: Transaction) -> list[Promise]:
        """Takes the admission lock, brings the backlog up to date, and returns the last pass's promises."""
        [(passes, self._promises, _)] = await tx.fetch(_BEGIN_PASS)
        if self._passes == passes - 1:
            self.backlog.take(await tx.fetch(_TAKE_CHANGES))
        else:  # Another scheduler has taken changes that this one has not seen.
            await tx.execute("DELETE FROM backlog_changes")
            self.backlog = Backlog(await tx.fetch(_ALL))
        self._passes = passes
        return self.backlog.promises(self._promises)

    async def keep_promises(self, tx: Transaction, promises: Iterable[Promise]) -> None:
        written = [[each.task.task_id, each.target, each.firm] for each in promises]
        if written != self._promises:
            await tx.execute("UPDATE admission SET promises = $1", written)


async def count(db: Queries) -> int:
    return int(await db.fetchval("SELECT count(*) FROM tasks WHERE status = 'queued'"))


async def glance(db: Queries, depth: int, task_id: str) -> tuple[Backlog, list[Promise]]:
    """The first of each lane and the one task, with no lock."""
    backlog = Backlog(await db.fetch(_FRONTS, depth, task_id))
    return backlog, backlog.promises(await db.fetchval("SELECT promises FROM admission"))


async def place_in_line(db: Queries, task_id: str) -> tuple[int, int]:
    """Among its team's tasks in its queue, from 1; and how many of those there are."""
    [(ahead, queued)] = await db.fetch(
        """SELECT count(*) FILTER (
            WHERE (-other.priority, other.enqueued_at, other.id) < (-own.priority, own.enqueued_at, own.id)
        ), count(*)
        FROM tasks AS own JOIN tasks AS other USING (team, queue)
        WHERE own.id = $1 AND other.status = 'queued' AND other.paused_for IS NULL""",
        task_id,
    )
    return ahead + 1, queued
