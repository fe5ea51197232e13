"""Reads series, in parts of bounded size."""

import asyncio
from bisect import bisect_left, bisect_right
from collections.abc import AsyncIterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from asyncpg import Record

from crossdock._tracking.records import MACHINE, STEP_RANGE
from crossdock_chassis.database import Queries
from crossdock_metrics_ingest.points import CHUNK_POINTS, Points
from crossdock_metrics_ingest.starts import described
from crossdock_metrics_ingest.thinning import OUTLINE_STRETCH, from_rows, thinned

PAGE_POINTS = 250_000
FIRST_STEP, LAST_STEP = STEP_RANGE[0], STEP_RANGE[-1]
_PAGE_SERIES = 200
_CHUNKS_AT_ONCE = {"whole": 256, "outline": 4096, "sketch": 16_384}

_SERIES = """
SELECT series.key, title, name, starts, points FROM series JOIN tasks ON tasks.key = task
WHERE team = $1 AND id = $2 AND series.key >= $3
  AND coalesce(title = $4, starts_with(title, $6) = $7) AND coalesce(name = $5, true)
ORDER BY series.key LIMIT $8
"""
# The chunks that overlap steps $2 to $3. The bound on last_step ends the index scan at the first that reaches $3.
OVERLAPPING = """
series = $1 AND last_step >= $2 AND first_step <= $3
AND last_step <= coalesce((SELECT min(last_step) FROM chunks WHERE series = $1 AND last_step >= $3), $3)
"""
_COUNT = f"SELECT coalesce(sum(points), 0) FROM chunks WHERE {OVERLAPPING} AND first_step >= $2 AND last_step <= $3"
# A chunk that reaches past the range is read whole, as its telling points may lie outside.
_CHUNKS = f"""
SELECT last_step, brief,
       CASE WHEN brief IS NULL THEN steps END, CASE WHEN brief IS NULL THEN figures END,
       CASE WHEN brief IS NULL AND $5 THEN times END, CASE WHEN brief IS NULL AND $6 THEN attempts END
FROM chunks, LATERAL (
    SELECT CASE WHEN first_step < $2 OR last_step > $3 THEN NULL
                WHEN $4 = 'outline' THEN outline WHEN $4 = 'sketch' THEN sketch END
) AS chosen (brief)
WHERE {OVERLAPPING} ORDER BY last_step LIMIT $7
"""


class Place(NamedTuple):
    series: int = 0
    step: int = FIRST_STEP


@dataclass(frozen=True)
class Selection:
    team: str
    task_id: str
    title: str | None
    series: str | None
    machine: bool
    from_step: int
    to_step: int
    max_samples: int | None = None
    times: bool = False
    attempts: bool = False


async def read_page(
    db: Queries, wanted: Selection, start: Place
) -> tuple[list[dict[str, Any]], Place | None]:
    """Curves, as plain data since a model would check every point, and where the next page starts."""
    curves: list[dict[str, Any]] = []
    room = PAGE_POINTS
    for key, title, name, starts, count in await _find(db, wanted, start.series):
        if room <= 0 or len(curves) == _PAGE_SERIES:
            return curves, Place(key)
        if wanted.max_samples:
            points, rest = await _read_thinned(db, wanted, key, count, wanted.max_samples), None
        else:
            points, rest = await _read_whole(db, wanted, start if key == start.series else Place(key), room)
        room -= len(points)
        curves.append(
            {
                "title": title,
                "series": name,
                "steps": points.steps.tolist(),
                "values": points.values.tolist(),
                "times": points.times.tolist() if wanted.times else None,
                "starts": described(starts),
            }
        )
        if rest:
            return curves, rest
    return curves, None


async def read_all(db: Queries, wanted: Selection) -> AsyncIterator[tuple[str, str, Points]]:
    """Every point, a part of a series at a time, each with its title and its series' name."""
    after = 0
    while found := await _find(db, wanted, after):
        for key, title, name, *_ in found:
            async for part in _parts(db, wanted, Place(key), "whole"):
                yield title, name, part
        after = found[-1]["key"] + 1


async def _find(db: Queries, wanted: Selection, first: int) -> list[Record]:
    names = wanted.title, wanted.series, MACHINE, wanted.machine
    return await db.fetch(_SERIES, wanted.team, wanted.task_id, first, *names, _PAGE_SERIES + 1)


async def _read_whole(db: Queries, wanted: Selection, start: Place, room: int) -> tuple[Points, Place | None]:
    parts: list[Points] = []
    async for part in _parts(db, wanted, start, "whole"):
        parts.append(part)
        if sum(map(len, parts)) >= room and part.steps[-1] < wanted.to_step:
            return Points.joined(parts), Place(start.series, part.steps[-1] + 1)
    return Points.joined(parts), None


async def _read_thinned(db: Queries, wanted: Selection, key: int, count: int, most: int) -> Points:
    """From the briefest form of the chunks that still has two telling points for each stretch asked for."""
    if (wanted.from_step, wanted.to_step) != (FIRST_STEP, LAST_STEP):
        count = await db.fetchval(_COUNT, key, wanted.from_step, wanted.to_step)
    stretch = 2 * count / most
    form = "sketch" if stretch >= CHUNK_POINTS else "outline" if stretch >= OUTLINE_STRETCH else "whole"
    points = Points.joined([part async for part in _parts(db, wanted, Place(key), form)])
    return await asyncio.to_thread(thinned, points, most) if len(points) > most else points


async def _parts(db: Queries, wanted: Selection, start: Place, form: str) -> AsyncIterator[Points]:
    step, limit = max(start.step, wanted.from_step), _CHUNKS_AT_ONCE[form]
    while step <= wanted.to_step:
        columns = form, wanted.times, wanted.attempts
        rows = await db.fetch(_CHUNKS, start.series, step, wanted.to_step, *columns, limit)
        if rows and (part := await asyncio.to_thread(_unpack, rows, step, wanted)):
            yield part
        if len(rows) < limit:
            return
        step = rows[-1]["last_step"] + 1


def _unpack(rows: list[Record], first: int, wanted: Selection) -> Points:
    parts: list[Points] = []
    for whole, run in groupby(rows, lambda row: row["brief"] is None):
        if whole:
            parts += (Points.unpacked([column for column in row[2:] if column]) for row in run)
        else:
            parts.append(from_rows(b"".join([row["brief"] for row in run]), times=wanted.times))
    points = Points.joined(parts)
    return points.part(bisect_left(points.steps, first), bisect_right(points.steps, wanted.to_step))
