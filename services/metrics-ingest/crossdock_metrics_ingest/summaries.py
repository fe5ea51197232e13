"""The state of a task's metrics, and its publication for the scheduler to index."""

import asyncio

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
_ROOM = 32 * 1024
"""For a summary's single values, and again for its series."""
_FIGURE_BYTES = 32

_SERIES = """
SELECT title, name, last, low, high, last_step, points, starts FROM series JOIN tasks ON tasks.key = task
WHERE team = $1 AND id = $2 AND starts_with(title, $4) = $5 ORDER BY series.key LIMIT $3
"""
_VALUES = """
SELECT name, value FROM single_values JOIN tasks ON tasks.key = task
WHERE team = $1 AND id = $2 ORDER BY name LIMIT $3
"""
_RESUMPTIONS = """
SELECT attempt, step FROM resumptions JOIN tasks ON tasks.key = task WHERE team = $1 AND id = $2 ORDER BY attempt
"""
_CLAIM = "UPDATE tasks SET summary_due = false WHERE key = $1 AND summary_due RETURNING team, id"


async def read_metrics(
    db: Queries, team: str, task_id: str, most: int | None = None, *, machine: bool = False
) -> Metrics:
    """Series are in the order in which they were first reported."""
    rows = await db.fetch(_SERIES, team, task_id, most, MACHINE, machine)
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
    values = {name: figure(value) for name, value in await db.fetch(_VALUES, team, task_id, most)}
    resumed = [AttemptStep(**row) for row in await db.fetch(_RESUMPTIONS, team, task_id)]
    return Metrics(task_id=task_id, series=series, values=values, resumed=resumed)


def summarize(metrics: Metrics) -> MetricsSummary:
    """As many of the first as there is room for, since every list of tasks carries this."""
    summary = MetricsSummary(last_iteration=max((state.step for state in metrics.series), default=None))
    room = _ROOM
    for name, value in metrics.values.items():
        room -= len(to_json(name)) + _FIGURE_BYTES
        if room >= 0:
            summary.values[name] = value
    room = _ROOM
    for state in metrics.series:
        room -= len(to_json([state.title, state.series])) + 3 * _FIGURE_BYTES
        if room >= 0:
            chart = summary.series.setdefault(state.title, {})
            chart[state.series] = SeriesSummary(last=state.last, min=state.min, max=state.max)
    return summary


async def publish(tx: Transaction, task: int) -> None:
    """If anything has changed since the last time. The row's lock keeps versions in the order of the data."""
    row = await tx.fetchrow(_CLAIM, task)
    if row is None:
        return
    team, task_id = row
    summary = summarize(await read_metrics(tx, team, task_id, most=_ROOM // _FIGURE_BYTES))
    version = await tx.fetchval("SELECT nextval('summary_versions')")
    data = TaskMetrics(task_id=task_id, team=team, version=version, summary=summary)
    tx.emit(METRICS_SUMMARIZED, data, subject=task_id, team=team)


async def keep_publishing(database: Database, replicas: Replicas) -> None:
    with replicas.watch(DUE_KEY) as due:
        while True:
            tasks = await database.fetch("SELECT key FROM tasks WHERE summary_due")
            for task in tasks:
                async with database.transaction() as tx:
                    await publish(tx, task["key"])
            if tasks:
                await asyncio.sleep(_PERIOD)
            await due.wait(60)
