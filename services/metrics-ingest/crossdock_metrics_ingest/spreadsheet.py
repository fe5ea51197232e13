"""Series as CSV."""

import asyncio
import csv
import io
import re
from collections.abc import AsyncIterator

from crossdock_metrics_ingest.points import Points, figure

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_ROWS_AT_ONCE = 16_384


async def as_csv(parts: AsyncIterator[tuple[str, str, Points]]) -> AsyncIterator[bytes]:
    yield b"title,series,step,value,time,attempt\r\n"
    async for title, series, points in parts:
        for at in range(0, len(points), _ROWS_AT_ONCE):
            yield await asyncio.to_thread(_rows, title, series, points.part(at, at + _ROWS_AT_ONCE))


def _rows(title: str, series: str, points: Points) -> bytes:
    line = io.StringIO()
    # The quote keeps a spreadsheet from running a name as a formula.
    csv.writer(line).writerow(f"'{name}" if _FORMULA.match(name) else name for name in (title, series))
    names = line.getvalue().removesuffix("\r\n")
    rows = zip(points.steps, map(figure, points.values), points.times, points.attempts, strict=True)
    return "".join([f"{names},{step},{value},{time},{by}\r\n" for step, value, time, by in rows]).encode()
