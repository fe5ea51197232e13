"""Stores a batch: all of it, once."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from crossdock._tracking.records import Lines
from crossdock_chassis.batching import Batcher
from crossdock_chassis.database import Database, Transaction
from crossdock_chassis.peers import Standings
from crossdock_chassis.problems import Conflict
from crossdock_metrics_ingest import console, plots, scalars, summaries
from crossdock_metrics_ingest.batch import Batch, SeriesName
from crossdock_proto.attempts import Standing
from crossdock_proto.base import now
from crossdock_proto.resources import describe_duration

MAX_METRICS = 10_000
"""Series and single values that a task can have."""

_Known = dict[SeriesName, scalars.Series]

_HELD = "key, metric_count, overflowed, summary_due, console_bytes"
_TOUCH = f"UPDATE tasks SET reported_at = now() WHERE team = $1 AND id = $2 RETURNING {_HELD}"
# The news of the task's end may make its row at the same moment.
_CREATE = f"""
INSERT INTO tasks (team, id) VALUES ($1, $2) ON CONFLICT (team, id) DO UPDATE SET reported_at = now()
RETURNING {_HELD}
"""
_TOUCH_FREE = f"""
UPDATE tasks SET reported_at = now() WHERE key = ANY (ARRAY(
    SELECT key FROM unnest($1::text[], $2::text[]) AS wanted (team, id), LATERAL (
        SELECT key FROM tasks WHERE (team, id) = (wanted.team, wanted.id) FOR NO KEY UPDATE SKIP LOCKED
    ) AS free WHERE pg_try_advisory_xact_lock(hashtext('metrics'), hashtext(id))
)) RETURNING team, id, {_HELD}
"""
_ADVANCE = """
INSERT INTO sources SELECT * FROM unnest($1::bigint[], $2::int[], $3::text[], $4::bigint[])
ON CONFLICT (task, attempt, source) DO UPDATE SET number = excluded.number WHERE sources.number < excluded.number
RETURNING task, number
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
class Delivery:
    standing: Standing
    label: Label
    batch: Batch

    @property
    def task(self) -> tuple[str, str]:
        return self.standing.team, self.standing.task_id


@dataclass(frozen=True)
class _Task:
    key: int
    metric_count: int
    overflowed: bool
    summary_due: bool
    console_bytes: int


class Ingest:
    def __init__(
        self,
        database: Database,
        standings: Standings,
        late_window: timedelta,
        console_bytes: int,
        plot_bytes: int,
    ) -> None:
        self.database = database
        self._standings = standings
        self._late_window = late_window
        self._console_bytes = console_bytes
        self._plot_bytes = plot_bytes
        self._together = Batcher(self._store_free, key=lambda delivery: delivery.task)

    async def admit(self, attempt_id: str) -> Standing:
        # An end matters only once the window has passed, and `_hold` notices a deletion.
        standing = await self._standings.of(attempt_id, max_age=self._late_window.total_seconds())
        if standing.ended_at and now() - standing.ended_at > self._late_window:
            window = describe_duration(self._late_window.total_seconds())
            raise Conflict(f"the attempt ended over {window} ago, and its output is no longer taken")
        return standing

    async def store(self, delivery: Delivery, *, small: bool) -> None:
        """Small batches that arrive together share a transaction, since round trips are most of their cost."""
        if not (small and await self._together(delivery)):
            async with self.database.transaction() as tx:
                await self._write(tx, {await self._hold(tx, delivery.standing): delivery})

    async def _store_free(self, deliveries: list[Delivery]) -> list[bool]:
        """Leaves out a task that is new or locked, so that none waits for another's lock."""
        by_task = {delivery.task: delivery for delivery in deliveries}
        async with self.database.transaction() as tx:
            rows = await tx.fetch(_TOUCH_FREE, *zip(*by_task, strict=True))
            if held := {_Task(*state): by_task.pop((team, task_id)) for team, task_id, *state in rows}:
                await self._write(tx, held)
        return [delivery.task not in by_task for delivery in deliveries]

    async def _hold(self, tx: Transaction, standing: Standing) -> _Task:
        await lock(tx, standing.task_id)
        row = await tx.fetchrow(_TOUCH, standing.team, standing.task_id)
        if row is None:
            # Under the lock, a task that still exists has its deletion ahead of it, so nothing is left behind.
            await self._standings.of(standing.attempt_id, max_age=0)
            [row] = await tx.fetch(_CREATE, standing.team, standing.task_id)
        return _Task(*row)

    async def _write(self, tx: Transaction, held: Mapping[_Task, Delivery]) -> None:
        labels = [
            (task.key, it.standing.number, it.label.source, it.label.number) for task, it in held.items()
        ]
        advanced = dict(map(tuple, await tx.fetch(_ADVANCE, *zip(*labels, strict=True))))
        fresh = {task: delivery for task, delivery in held.items() if advanced.get(task.key)}
        series = await scalars.find(tx, {task.key: it.batch.scalars for task, it in fresh.items()})
        for task, delivery in fresh.items():
            await self._add(tx, task, delivery, series[task.key])
        if ending := [task.key for task, delivery in held.items() if delivery.label.last]:
            await summaries.publish(tx, ending)

    async def _add(self, tx: Transaction, task: _Task, delivery: Delivery, series: _Known) -> None:
        attempt, label, batch = delivery.standing.number, delivery.label, delivery.batch
        if batch.resumed_at is not None:
            await tx.execute(_RESUME, task.key, attempt, batch.resumed_at)
        lines = batch.console + await _add_metrics(tx, task, attempt, batch, series)
        origin = task.key, attempt, label.node
        if batch.plots:
            lines += await plots.add(tx, *origin, batch.plots, self._plot_bytes)
            tx.defer(task.key, _PLOTTED, task.key)
        if (batch.scalars or batch.values or batch.plots) and not task.summary_due:
            tx.notify(summaries.DUE_KEY)
        if lines:
            console.add(tx, *origin, label.nodes, lines, total=task.console_bytes, keep=self._console_bytes)
            tx.notify(console.watch_key(delivery.standing.task_id))


async def lock(tx: Transaction, task_id: str) -> None:
    await tx.execute("SELECT pg_advisory_xact_lock(hashtext('metrics'), hashtext($1))", task_id)


async def _add_metrics(
    tx: Transaction, task: _Task, attempt: int, batch: Batch, series: _Known
) -> list[Lines]:
    """Returns what the console should say. Names past the limit are left out, so that the rest still arrives."""
    if not (batch.scalars or batch.values):
        return []
    rows = await tx.fetch(_KNOWN_VALUES, task.key, list(batch.values)) if batch.values else []
    named = {row["name"] for row in rows}
    new_values = [name for name in batch.values if name not in named]
    new_series = [name for name in batch.scalars if name not in series]
    room, wanted = MAX_METRICS - task.metric_count, len(new_values) + len(new_series)

    series |= await scalars.create(tx, task.key, new_series[: max(0, room - len(new_values))])
    resumed_at = await tx.fetchval(_RESUMED_AT, task.key, attempt) if attempt > 1 else None
    await scalars.add(tx, series, batch.scalars, resumed_at)
    for one in (batch.values[name] for name in (*named, *new_values[:room])):
        tx.defer(task.key, _SET_VALUE, task.key, one.name, attempt, one.time, one.value)

    if wanted or not task.summary_due:
        tx.defer(task.key, _CHANGED, task.key, task.metric_count + min(wanted, room), wanted > room)
    if wanted <= room or task.overflowed:
        return []
    text = (
        f"A task can have {MAX_METRICS:,} series and single values; those with further names are not kept. "
        "Is a step or an id part of a name?"
    )
    return [Lines("crossdock", text, "\n", int(now().timestamp() * 1000))]
