"""Writing, reading, charting and storing scalars, each beside its peer."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
import urllib3

from benchmarks import load
from benchmarks.load import Options, Table
from benchmarks.tracking import trackers
from benchmarks.tracking.trackers import Tracker
from crossdock_proto.routes import API

CLIENTS, SERIES = 4, 10
OUR_STEPS, THEIR_STEPS = 25_000, 1000
CALLS = 10_000
LONG = 100_000
CHART_POINTS = 320

_SETUP: load.Record = {"clusters": {}, "queues": {}, "teams": {"team": {}}}
_OUR_POINTS = """
SELECT sum(chunks.points) FROM metrics_ingest.chunks JOIN metrics_ingest.series ON key = chunks.series
WHERE title = 'loss'
"""
_OUR_BYTES = (
    "SELECT pg_total_relation_size('metrics_ingest.chunks') + pg_total_relation_size('metrics_ingest.series')"
)
_THEIR_POINTS, _THEIR_BYTES = "SELECT count(*) FROM metrics", "SELECT pg_total_relation_size('metrics')"

Row = tuple[str, ...]


async def measure(options: Options) -> Table:
    async with load.installation(_SETUP, options) as client:
        url, folder = client.state.url("gateway"), Path(client.home.path.parent)
        env = {"CROSSDOCK_URL": url, "CROSSDOCK_TOKEN": await client.new_token(team="team", user="ada")}
        ours = Tracker(
            "crossdock", [sys.executable], folder, env | {"CROSSDOCK_CACHE": str(folder / "cache")}
        )
        our_database = client.state.database_url
        their_database = urlsplit(our_database)._replace(path="/mlflow").geturl()
        await _ask(our_database, "CREATE DATABASE mlflow")
        with trackers.mlflow(folder, their_database) as mlflow:
            with load.accounted(client.home, "Writing"):
                our_rate = await _rate(ours, options.scaled(OUR_STEPS), our_database, _OUR_POINTS)
            their_rate = await _rate(mlflow, options.scaled(THEIR_STEPS), their_database, _THEIR_POINTS)
            count = options.scaled(LONG)
            long, longer, run = _written(ours, count), _written(ours, 10 * count), _written(mlflow, count)
            our_size = await _size(our_database, _OUR_BYTES, _OUR_POINTS)
            their_size = await _size(their_database, _THEIR_BYTES, _THEIR_POINTS)
            rates = f"{our_rate:,.0f}", f"MLflow {their_rate:,.0f}", f"{our_rate / their_rate:.0f}", "30"
            return [
                ("Measure", "Crossdock", "Peer", "Times better", "Goal"),
                ("Durable scalars a second", *rates),
                *_clients(ours, trackers.clearml(folder), mlflow),
                _reading(
                    lambda: ours.run("read", long, count), lambda: mlflow.run("read", run, count), count
                ),
                *_charts(ours, (long, longer), mlflow, run, count),
                _row("Disk a point, bytes", our_size, "MLflow", their_size, "20"),
            ]


def _row(measure: str, ours: float, peer: str, theirs: float, goal: str) -> Row:
    return measure, _shown(ours), f"{peer} {_shown(theirs)}", f"{theirs / ours:.1f}", goal


def _shown(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def _in_turn(rounds: int, *sides: Callable[[], float | str]) -> list[float]:
    """Each side's median, in milliseconds."""
    figures = [[float(side()) * 1000 for side in sides] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*figures, strict=True)]


async def _ask(database_url: str, query: str) -> int:
    connection = await asyncpg.connect(database_url)
    try:
        return int(await connection.fetchval(query) or 0)
    finally:
        await connection.close()


async def _rate(tracker: Tracker, steps: int, database_url: str, counting: str) -> float:
    rates = []
    for _ in range(3):
        before = await _ask(database_url, counting)
        _, seconds = tracker.write(CLIENTS, SERIES, steps)
        stored = await _ask(database_url, counting) - before
        if stored != CLIENTS * SERIES * steps:
            raise RuntimeError(f"{tracker.name} stored {stored:,} of {CLIENTS * SERIES * steps:,} points")
        rates.append(stored / seconds)
    return statistics.median(rates)


def _written(tracker: Tracker, count: int) -> str:
    return tracker.write(1, 1, count)[0][0]


async def _size(database_url: str, sizing: str, counting: str) -> float:
    await _ask(database_url, "VACUUM ANALYZE")
    return await _ask(database_url, sizing) / await _ask(database_url, counting)


def _clients(ours: Tracker, clearml: Tracker, mlflow: Tracker) -> list[Row]:
    call, their_call = _in_turn(5, lambda: ours.run("call", CALLS), lambda: clearml.run("call", CALLS))
    start, their_start, mlflows = _in_turn(
        7, lambda: ours.run("start"), lambda: clearml.run("start"), lambda: mlflow.run("start")
    )
    return [
        _row("One `report_scalar`, µs", call * 1000, "clearml", their_call * 1000, "10"),
        _row("Import and `Task.init`, ms", start, "clearml", their_start, "3"),
        _row("Import and `Task.init`, ms", start, "MLflow", mlflows, ""),
    ]


def _reading(ours: Callable[[], str], theirs: Callable[[], str], count: int) -> Row:
    read, their_read = _in_turn(5, ours, theirs)
    return _row(f"Read {count:,} points, ms", read, "MLflow", their_read, "50")


def _charts(ours: Tracker, tasks: tuple[str, str], mlflow: Tracker, run: str, count: int) -> list[Row]:
    def our_chart(task_id: str) -> float:
        url = f"{ours.env['CROSSDOCK_URL']}{API}/tasks/{task_id}/scalars?max_samples={CHART_POINTS}"
        return _fetch(url, {"Authorization": f"Bearer {ours.env['CROSSDOCK_TOKEN']}"})

    route = f"{mlflow.env['MLFLOW_TRACKING_URI']}/ajax-api/2.0/mlflow/metrics/get-history-bulk-interval"
    chart, longer, their_chart = _in_turn(
        31,
        lambda: our_chart(tasks[0]),
        lambda: our_chart(tasks[1]),
        lambda: _fetch(f"{route}?run_ids={run}&metric_key=s0&max_results={CHART_POINTS}", {}),
    )
    return [
        _row(f"Chart of {count:,} points, ms", chart, "MLflow", their_chart, "5"),
        _row(f"Chart of {10 * count:,} points, ms", longer, f"Crossdock at {count:,}:", chart, "0.5"),
    ]


def _fetch(url: str, headers: dict[str, str]) -> float:
    began = time.perf_counter()
    answer = urllib3.request("GET", url, headers=headers, timeout=60)
    if answer.status != 200 or not answer.json():
        raise RuntimeError(f"{url} was answered with {answer.status}: {answer.data[:500]!r}")
    return time.perf_counter() - began
