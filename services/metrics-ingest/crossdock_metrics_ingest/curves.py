"""Reads series, in pages of bounded size."""

import asyncio
from dataclasses import dataclass
from typing import Any, NamedTuple

from asyncpg import Record

from crossdock_chassis.database import Queries
from crossdock_metrics_ingest.points import Points, thinned
from crossdock_metrics_ingest.starts import described

PAGE_POINTS = 250_000
_PAGE_SERIES = 200
_READ_CHUNKS = 256
FIRST_STEP = -(2**63)

_SERIES = """
SELECT series.key, title, name, starts FROM series JOIN tasks ON tasks.key = task
WHERE team = $1 AND id = $2 AND series.key >= $3
  AND ($4::text IS NULL OR title = $4) AND ($5::text IS NULL OR name = $5)
ORDER BY series.key LIMIT $6
"""
_CHUNKS = """
SELECT steps, figures, CASE WHEN $3 THEN times END FROM chunks
WHERE series = $1 AND last_step >= $2 ORDER BY last_step LIMIT $4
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
    max_samples: int | None
    times: bool


async def read_page(
    db: Queries, wanted: Selection, start: Place
) -> tuple[list[dict[str, Any]], Place | None]:
    """Curves, as plain data since a model would check every point, and where the next page starts."""
    found = await db.fetch(
        _SERIES, wanted.team, wanted.task_id, start.series, wanted.title, wanted.series, _PAGE_SERIES + 1
    )
    curves: list[dict[str, Any]] = []
    room = PAGE_POINTS
    for key, title, name, starts in found:
        if room <= 0 or len(curves) == _PAGE_SERIES:
            return curves, Place(key)
        points, rest = await _read(db, wanted, start if key == start.series else Place(key), room)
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


async def _read(db: Queries, wanted: Selection, start: Place, room: int) -> tuple[Points, Place | None]:
    """A series that is thinned is read to its end, a part at a time."""
    parts = []
    while True:
        rows = await db.fetch(_CHUNKS, start.series, start.step, wanted.times, _READ_CHUNKS)
        part = await asyncio.to_thread(_unpack, rows, start.step, wanted.max_samples)
        parts.append(part)
        if len(rows) < _READ_CHUNKS or part.steps[-1] == -FIRST_STEP - 1:
            whole = Points.joined(parts)
            return await asyncio.to_thread(thinned, whole, wanted.max_samples or len(whole)), None
        start = Place(start.series, part.steps[-1] + 1)
        if not wanted.max_samples and sum(map(len, parts)) >= room:
            return Points.joined(parts), start


def _unpack(rows: list[Record], start: int, max_samples: int | None) -> Points:
    points = Points.joined(Points.unpacked([column for column in row if column]) for row in rows)
    if points and points.steps[0] < start:  # Chunks were joined since the part before was read.
        points = points.picked([place for place, step in enumerate(points.steps) if step >= start])
    return thinned(points, max_samples or len(points))
