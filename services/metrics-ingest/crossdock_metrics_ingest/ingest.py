"""Stores a batch: all of it, once."""

from dataclasses import dataclass
from datetime import timedelta

from crossdock._tracking.records import Lines
from crossdock_chassis.database import Database, Transaction
from crossdock_chassis.peers import Standings
from crossdock_chassis.problems import Conflict
from crossdock_metrics_ingest import console, plots, scalars, summaries
from crossdock_metrics_ingest.batch import Batch
from crossdock_proto.attempts import Standing
from crossdock_proto.base import now

MAX_METRICS = 10_000
"""Series and single values that a task can have."""

_TOUCH = """
UPDATE tasks SET reported_at = now() WHERE team = $1 AND id = $2 RETURNING key, metric_count, overflowed, summary_due
"""
# The news of the task's end may make its row at the same moment.
_CREATE = """
INSERT INTO tasks (team, id) VALUES ($1, $2) ON CONFLICT (team, id) DO UPDATE SET reported_at = now()
RETURNING key, metric_count, overflowed, summary_due
"""
_ADVANCE = """
INSERT INTO sources VALUES ($1, $2, $3, $4)
ON CONFLICT (task, attempt, source) DO UPDATE SET number = $4 WHERE sources.number < $4 RETURNING number > 0
"""
_RESUME = "INSERT INTO resumptions VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
_RESUMED_AT = "SELECT step FROM resumptions WHERE task = $1 AND attempt = $2"
_KNOWN_VALUES = "SELECT name FROM single_values WHERE task = $1 AND name = ANY($2)"
_SET_VALUE = """
INSERT INTO single_values AS old (task, name, attempt, time, value) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (task, name) DO UPDATE SET (attempt, time, value) = ($3, $4, $5)
WHERE (old.attempt, old.time) <= ($3, $4)
"""
_CHANGED = (
    "UPDATE tasks SET summary_due = true, metric_count = $2, overflowed = overflowed OR $3 WHERE key = $1"
)
# A summary has no plots and no samples of the machine, but it is how pages learn of those too.
_PLOTTED = "UPDATE tasks SET summary_due = true WHERE key = $1"


@dataclass(frozen=True)
class Label:
    """What a shipper says of its batch."""

    source: str
    number: int
    node: int
    nodes: int
    last: bool


@dataclass(frozen=True)
class _Task:
    key: int
    metric_count: int
    overflowed: bool
    summary_due: bool


@dataclass(frozen=True)
class Ingest:
    database: Database
    standings: Standings
    late_window: timedelta
    console_bytes: int
    plot_bytes: int

    async def admit(self, attempt_id: str) -> Standing:
        # An end matters only once the window has passed, and `_hold` notices a deletion.
        standing = await self.standings.of(attempt_id, max_age=self.late_window.total_seconds())
        if standing.ended_at and now() - standing.ended_at > self.late_window:
            raise Conflict(
                f"the attempt ended over {self.late_window} ago, and its output is no longer taken"
            )
        return standing

    async def store(self, standing: Standing, label: Label, batch: Batch) -> None:
        async with self.database.transaction() as tx:
            task = await self._hold(tx, standing)
            if await tx.fetchval(_ADVANCE, task.key, standing.number, label.source, label.number):
                if batch.resumed_at is not None:
                    await tx.execute(_RESUME, task.key, standing.number, batch.resumed_at)
                lines = batch.console + await _add_metrics(tx, task, standing.number, batch)
                origin = task.key, standing.number, label.node
                if batch.plots:
                    lines += await plots.add(tx, *origin, batch.plots, self.plot_bytes)
                    await tx.execute(_PLOTTED, task.key)
                if (batch.scalars or batch.values or batch.plots) and not task.summary_due:
                    tx.notify(summaries.DUE_KEY)
                if lines:
                    await console.add(tx, *origin, label.nodes, lines, self.console_bytes)
                    tx.notify(console.watch_key(standing.task_id))
            if label.last:
                await summaries.publish(tx, [task.key])

    async def _hold(self, tx: Transaction, standing: Standing) -> _Task:
        await lock(tx, standing.task_id)
        row = await tx.fetchrow(_TOUCH, standing.team, standing.task_id)
        if row is None:
            # Under the lock, a task that still exists has its deletion ahead of it, so nothing is left behind.
            await self.standings.of(standing.attempt_id, max_age=0)
            [row] = await tx.fetch(_CREATE, standing.team, standing.task_id)
        return _Task(*row)


async def lock(tx: Transaction, task_id: str) -> None:
    await tx.execute("SELECT pg_advisory_xact_lock(hashtext('metrics'), hashtext($1))", task_id)


async def _add_metrics(tx: Transaction, task: _Task, attempt: int, batch: Batch) -> list[Lines]:
    """Returns what the console should say. Names past the limit are left out, so that the rest still arrives."""
    if not (batch.scalars or batch.values):
        return []
    series = await scalars.find(tx, task.key, batch.scalars)
    rows = await tx.fetch(_KNOWN_VALUES, task.key, list(batch.values)) if batch.values else []
    named = {row["name"] for row in rows}
    new_values = [name for name in batch.values if name not in named]
    new_series = [name for name in batch.scalars if name not in series]
    room, wanted = MAX_METRICS - task.metric_count, len(new_values) + len(new_series)

    series |= await scalars.create(tx, task.key, new_series[: max(0, room - len(new_values))])
    resumed_at = await tx.fetchval(_RESUMED_AT, task.key, attempt) if attempt > 1 else None
    await scalars.add(tx, series, batch.scalars, resumed_at)
    if values := [batch.values[name] for name in (*named, *new_values[:room])]:
        await tx.executemany(
            _SET_VALUE, [(task.key, one.name, attempt, one.time, one.value) for one in values]
        )

    if wanted or not task.summary_due:
        await tx.execute(_CHANGED, task.key, task.metric_count + min(wanted, room), wanted > room)
    if wanted <= room or task.overflowed:
        return []
    text = (
        f"A task can have {MAX_METRICS:,} series and single values; those with further names are not kept. "
        "Is a step or an id part of a name?"
    )
    return [Lines("crossdock", text, "\n", int(now().timestamp() * 1000))]
