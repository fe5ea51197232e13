"""Picks the points that a chart needs. Pure.

A chunk is stored with two thinned forms of itself, so that a chart of a long series unpacks none: its outline, and
its sketch of four points.
"""

import math
import struct

from crossdock._tracking.records import unpack_column
from crossdock_metrics_ingest.points import Points

OUTLINE_STRETCH = 64
_ROW = struct.Struct("<qdq")


def thinned(points: Points, most: int) -> Points:
    """At most `most` points: the ends, and from each stretch between them its two most telling points."""
    count = len(points)
    if count <= most:
        return points
    places = {0, count - 1} if most > 1 else {count - 1}
    stretches = (most - 2) // 2
    for stretch in range(stretches):
        start, end = 1 + (count - 2) * stretch // stretches, 1 + (count - 2) * (stretch + 1) // stretches
        one, other = _telling(points.values[start:end].tolist())
        places.update((start + one, start + other))
    return points.picked(sorted(places))


def outline_and_sketch(chunk: Points) -> tuple[bytes, bytes]:
    """Each as rows of step, value and time, so that those of neighbouring chunks can be joined as bytes."""
    outline = thinned(chunk, 2 + 2 * math.ceil(len(chunk) / OUTLINE_STRETCH))
    return _as_rows(outline), _as_rows(thinned(outline, 4))


def from_rows(rows: bytes, *, times: bool) -> Points:
    whole, real = unpack_column("q", rows), unpack_column("d", rows)
    return Points(whole[0::3], real[1::3], whole[2::3] if times else whole[:0])


def _as_rows(points: Points) -> bytes:
    return b"".join(map(_ROW.pack, points.steps, points.values, points.times))


def _telling(values: list[float]) -> tuple[int, int]:
    """The places of the lowest and the highest; where there is a NaN, of it and the largest in size."""
    if math.isnan(sum(values)) and True in (gaps := list(map(math.isnan, values))):
        sizes = [-1 if gap else abs(value) for gap, value in zip(gaps, values, strict=True)]
        return gaps.index(True), sizes.index(max(sizes))
    return values.index(min(values)), values.index(max(values))
