"""The state of a task's metrics, and its publication for the scheduler to index."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from time import monotonic
from typing import Any

from asyncpg import Record
from pydantic_core import to_json

from crossdock._tracking.records import MACHINE
from crossdock_chassis.database import Database, Queries, Transaction
from crossdock_chassis.replicas import Replicas
from crossdock_metrics_ingest.points import figure
from crossdock_metrics_ingest.starts import described
from crossdock_proto.events import METRICS_SUMMARIZED, TaskMetrics
from crossdock_proto.metrics import AttemptStep, Metrics, SeriesState
from crossdock_proto.tasks import MetricsSummary, SeriesSummary

DUE_KEY = "summaries"
_PERIOD = 3
_TOGETHER = 50
_ROOM = 32 * 1024
"""For a summary's single values, and again for its series."""
_FIGURE_BYTES = 32

_SERIES = """
SELECT title, name, last, low, high, last_step, points, starts FROM series JOIN tasks ON tasks.key = task
WHERE team = $1 AND id = $2 AND starts_with(title, $3) = $4 ORDER BY series.key
"""
_VALUES = """
SELECT name, value FROM single_values JOIN tasks ON tasks.key = task
WHERE team = $1 AND id = $2 ORDER BY name
"""
_RESUMPTIONS = """
SELECT attempt, step FROM resumptions JOIN tasks ON tasks.key = task WHERE team = $1 AND id = $2 ORDER BY attempt
"""
_DUE = "SELECT key FROM tasks WHERE summary_due ORDER BY key"
_FREE = "SELECT key FROM tasks WHERE key = ANY($1) FOR NO KEY UPDATE SKIP LOCKED"
_CLAIM = """
UPDATE tasks SET summary_due = false WHERE key = ANY($1) AND summary_due
RETURNING key, team, id, nextval('summary_versions')
"""
# Ordered by a sum, or Postgres may walk every task's series in the order of their keys.
_FIRST_SERIES = """
SELECT task, title, name, last, low, high, last_step FROM unnest($1::bigint[]) AS wanted, LATERAL (
    SELECT * FROM series WHERE task = wanted AND NOT starts_with(title, $3) ORDER BY key + 0 LIMIT $2
) AS earliest ORDER BY key
"""
_FIRST_VALUES = """
SELECT task, name, value FROM unnest($1::bigint[]) AS wanted, LATERAL (
    SELECT * FROM single_values WHERE task = wanted ORDER BY name LIMIT $2
) AS earliest ORDER BY name
"""


async def read_metrics(db: Queries, team: str, task_id: str, *, machine: bool = False) -> Metrics:
    """Series are in the order in which they were first reported."""
    rows = await db.fetch(_SERIES, team, task_id, MACHINE, machine)
    series = [
        SeriesState(
            title=title,
            series=name,
            last=figure(last),
            min=figure(low),
            max=figure(high),
            step=step,
            points=points,
            starts=[AttemptStep(**start) for start in described(starts)],
        )
        for title, name, last, low, high, step, points, starts in rows
    ]
    if machine:
        return Metrics(task_id=task_id, series=series)
    values = {name: figure(value) for name, value in await db.fetch(_VALUES, team, task_id)}
    resumed = [AttemptStep(**row) for row in await db.fetch(_RESUMPTIONS, team, task_id)]
    return Metrics(task_id=task_id, series=series, values=values, resumed=resumed)


def summarize(series: Sequence[Iterable[Any]], values: Sequence[Iterable[Any]]) -> MetricsSummary:
    """As many of the first as there is room for, since every list of tasks carries this."""
    summary = MetricsSummary(last_iteration=max((step for *_, step in series), default=None))
    room = _ROOM
    for _, name, value in values:
        room -= len(to_json(name)) + _FIGURE_BYTES
        if room >= 0:
            summary.values[name] = figure(value)
    room = _ROOM
    for _, title, name, last, low, high, _ in series:
        room -= len(to_json([title, name])) + 3 * _FIGURE_BYTES
        if room >= 0:
            chart = summary.series.setdefault(title, {})
            chart[name] = SeriesSummary(last=figure(last), min=figure(low), max=figure(high))
    return summary


async def publish(tx: Transaction, tasks: list[int]) -> None:
    """Of those that have changed since the last time. A row's lock keeps versions in the order of the data."""
    claimed = await tx.fetch(_CLAIM, tasks)
    if not claimed:
        return
    keys, most = [row["key"] for row in claimed], _ROOM // _FIGURE_BYTES
    series, values = defaultdict[int, list[Record]](list), defaultdict[int, list[Record]](list)
    for row in await tx.fetch(_FIRST_SERIES, keys, most, MACHINE):
        series[row["task"]].append(row)
    for row in await tx.fetch(_FIRST_VALUES, keys, most):
        values[row["task"]].append(row)
    for key, team, task_id, version in claimed:
        summary = summarize(series[key], values[key])
        data = TaskMetrics(task_id=task_id, team=team, version=version, summary=summary)
        tx.emit(METRICS_SUMMARIZED, data, subject=task_id, team=team)


async def publish_together(database: Database, tasks: list[int]) -> None:
    """It waits for a task only while it holds no other, whose batches would wait behind it."""
    async with database.transaction() as tx:
        free = [row["key"] for row in await tx.fetch(_FREE, tasks)]
        await publish(tx, free)
    for busy in sorted({*tasks} - {*free}):
        async with database.transaction() as tx:
            await publish(tx, [busy])


async def keep_publishing(database: Database, replicas: Replicas, per_second: float) -> None:
    """Goes round the tasks that are due, so that each has its turn however many there are."""
    with replicas.watch(DUE_KEY) as due:
        while True:
            began, tasks = monotonic(), [row["key"] for row in await database.fetch(_DUE)]
            for first in range(0, len(tasks), _TOGETHER):
                await asyncio.sleep(began + first / per_second - monotonic())
                await publish_together(database, tasks[first : first + _TOGETHER])
            if tasks:
                await asyncio.sleep(began + max(_PERIOD, len(tasks) / per_second) - monotonic())
            await due.wait(60)
