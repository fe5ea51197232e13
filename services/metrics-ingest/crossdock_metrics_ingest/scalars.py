"""Writes series. A batch touches only the chunks that its steps fall among, however long the series is."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from crossdock_chassis.database import Transaction
from crossdock_metrics_ingest.batch import SeriesName
from crossdock_metrics_ingest.curves import OVERLAPPING
from crossdock_metrics_ingest.points import CHUNK_POINTS, Points, extremes, pieces, settled
from crossdock_metrics_ingest.starts import Start, cut, new_start, not_void
from crossdock_metrics_ingest.thinning import outline_and_sketch

_MOST_LOOSE = 16
"""A slow task's batches each add a small chunk. Joining them only now and then spares rewriting the last."""
_CUT_CHUNKS = 64

ChunkRow = tuple[Any, ...]


@dataclass
class Series:
    key: int
    points: int
    end_step: int | None
    last_attempt: int
    last_step: int
    last: float
    low: float | None
    high: float | None
    loose_from: int | None
    loose_chunks: int
    starts: list[Start]

    def __post_init__(self) -> None:
        self.starts = [Start(*stored) for stored in self.starts]


_COLUMNS = ", ".join(column.name for column in fields(Series))
_FIND = f"""
SELECT task, title, name, {_COLUMNS} FROM unnest($1::bigint[], $2::text[], $3::text[]) AS wanted (task, title, name),
LATERAL (
    SELECT {_COLUMNS} FROM series WHERE (task, title, name) = (wanted.task, wanted.title, wanted.name) LIMIT 1
) AS found
"""
_CREATE = f"""
INSERT INTO series (task, title, name) SELECT $1, * FROM unnest($2::text[], $3::text[])
RETURNING title, name, {_COLUMNS}
"""
_SAVE = f"""
UPDATE series SET ({_COLUMNS.removeprefix("key, ")}) = ($2, $3, $4, $5, $6, $7, $8, $9, $10, $11) WHERE key = $1
"""
_ADD_CHUNK = """
INSERT INTO chunks (series, first_step, last_step, low, high, points, steps, figures, times, attempts, outline, sketch)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
"""
_RANGES = f"SELECT first_step, last_step FROM chunks WHERE {OVERLAPPING} ORDER BY last_step"
_TAKE_CHUNKS = f"DELETE FROM chunks WHERE {OVERLAPPING} RETURNING last_step, steps, figures, times, attempts"
_TOTALS = "SELECT coalesce(sum(points), 0), max(last_step), min(low), max(high) FROM chunks WHERE series = $1"
_EXTREMES = "SELECT min(low), max(high) FROM chunks WHERE series = $1"


async def find(
    tx: Transaction, names: Mapping[int, Iterable[SeriesName]]
) -> dict[int, dict[SeriesName, Series]]:
    """By task, those of its names that it has."""
    found: dict[int, dict[SeriesName, Series]] = {task: {} for task in names}
    if wanted := [(task, *name) for task in names for name in names[task]]:
        for task, title, name, *state in await tx.fetch(_FIND, *zip(*wanted, strict=True)):
            found[task][title, name] = Series(*state)
    return found


async def create(tx: Transaction, task: int, names: list[SeriesName]) -> dict[SeriesName, Series]:
    rows = await tx.fetch(_CREATE, task, *zip(*names, strict=True)) if names else []
    return {(title, name): Series(*state) for title, name, *state in rows}


async def add(
    tx: Transaction,
    known: Mapping[SeriesName, Series],
    new: Mapping[SeriesName, Points],
    resumed_at: int | None,
) -> None:
    """The caller holds the task's lock. `resumed_at` is the step of the checkpoint that the attempt took up."""
    appended: list[ChunkRow] = []
    for name, series in known.items():
        if start := new_start(series.starts, new[name], resumed_at):
            await _begin(tx, series, start)
        if not (points := not_void(new[name], series.starts)):
            continue
        _note_last(series, points)
        if series.end_step is None or points.steps[0] > series.end_step:
            appended += await _place(tx, series, points)
            continue
        ranges = await tx.fetch(_RANGES, series.key, points.steps[0], points.steps[-1])
        for piece in pieces(points, [(first, last) for first, last in ranges]):
            await tx.executemany(_ADD_CHUNK, await _place(tx, series, piece))
    for row in appended:
        tx.defer(("series", row[0]), _ADD_CHUNK, *row)
    for series in known.values():
        tx.defer(("series", series.key), _SAVE, *vars(series).values())


async def _begin(tx: Transaction, series: Series, start: Start) -> None:
    series.starts = sorted([start, *(other for other in series.starts if other.attempt != start.attempt)])
    if not start.cuts or series.end_step is None or series.end_step < start.step:
        return
    ranges = await tx.fetch(_RANGES, series.key, start.step, series.end_step)
    for at in range(0, len(ranges), _CUT_CHUNKS):
        some = ranges[at : at + _CUT_CHUNKS]
        rows = await tx.fetch(_TAKE_CHUNKS, series.key, some[0]["first_step"], some[-1]["last_step"])
        kept = [cut(Points.unpacked(row[1:]), start) for row in rows]
        await tx.executemany(_ADD_CHUNK, [_row(series, chunk) for chunk in kept if chunk])
    [(series.points, series.end_step, series.low, series.high)] = await tx.fetch(_TOTALS, series.key)
    if series.loose_from is not None and series.loose_from >= start.step:
        series.loose_from, series.loose_chunks = None, 0


def _row(series: Series, chunk: Points) -> ChunkRow:
    ranges = chunk.steps[0], chunk.steps[-1], *extremes(chunk.values)
    return series.key, *ranges, len(chunk), *chunk.packed(), *outline_and_sketch(chunk)


async def _place(tx: Transaction, series: Series, points: Points) -> list[ChunkRow]:
    """Brings `series` up to date, and gives the chunks to insert."""
    if series.end_step is not None and points.steps[0] <= series.end_step:
        points = await _merge(tx, series, points, points.steps[0])
    at_end = series.end_step is None or points.steps[-1] >= series.end_step
    if at_end and series.loose_from is not None and series.loose_chunks >= _MOST_LOOSE:
        points = await _merge(tx, series, points, series.loose_from)
        series.loose_from, series.loose_chunks = None, 0
    rows: list[ChunkRow] = []
    for chunk in points.chunks(even=not at_end):  # Nothing would ever join a sliver left in the middle.
        rows.append(_row(series, chunk))
        low, high = rows[-1][3:5]
        series.points += len(chunk)
        series.low, series.high = extremes((series.low, series.high, low, high))
        if at_end:
            _note_end(series, chunk)
    return rows


async def _merge(tx: Transaction, series: Series, points: Points, start: int) -> Points:
    """Takes the chunks from `start` to the end of `points` out of the series, and returns them with `points`."""
    rows = sorted(
        map(tuple, await tx.fetch(_TAKE_CHUNKS, series.key, min(start, points.steps[0]), points.steps[-1]))
    )
    stored = Points.joined(Points.unpacked(row[1:]) for row in rows)
    merged = settled(Points.joined([stored, points]))
    series.points -= len(stored)
    if len(merged) < len(stored) + len(points):
        (low, high), (new_low, new_high) = extremes(stored.values), extremes(merged.values)
        if (
            series.low == low != new_low or series.high == high != new_high
        ):  # An extreme may have been replaced.
            [(series.low, series.high)] = await tx.fetch(_EXTREMES, series.key)
    if series.last_step in merged.steps:
        series.last = merged.values[merged.steps.index(series.last_step)]
    return merged


def _note_last(series: Series, points: Points) -> None:
    latest = points.attempts[-1], points.steps[-1]
    if not series.points or latest >= (series.last_attempt, series.last_step):
        (series.last_attempt, series.last_step), series.last = latest, points.values[-1]


def _note_end(series: Series, chunk: Points) -> None:
    series.end_step = chunk.steps[-1]
    if len(chunk) == CHUNK_POINTS:
        series.loose_from, series.loose_chunks = None, 0
        return
    if series.loose_from is None:
        series.loose_from = chunk.steps[0]
    series.loose_chunks += 1
