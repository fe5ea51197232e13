"""A series' points as columns: merging and packing them. Pure."""

import math
import operator
import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from crossdock._tracking.records import pack_column, unpack_column
from crossdock_proto.tasks import Figure

CHUNK_POINTS = 1024
_MOST_MERGED = 32
_RAW, _PLANES = b"\0", b"\1"


@dataclass(frozen=True)
class Points:
    """`times` and `attempts` are empty where a reader did not ask for them."""

    steps: "array[int]" = field(default_factory=lambda: array("q"))
    values: "array[float]" = field(default_factory=lambda: array("d"))
    times: "array[int]" = field(default_factory=lambda: array("q"))
    attempts: "array[int]" = field(default_factory=lambda: array("q"))

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def columns(self) -> "tuple[array[Any], ...]":
        return self.steps, self.values, self.times, self.attempts

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        whole = cls()
        for part in parts:
            for column, more in zip(whole.columns, part.columns, strict=True):
                column.extend(more)
        return whole

    @classmethod
    def unpacked(cls, packed: Sequence[bytes]) -> Self:
        """From the first two, three or four columns."""
        return cls(*map(unpack, "qdqq", packed))

    def packed(self) -> list[bytes]:
        return [pack(column) for column in self.columns]

    def picked(self, places: Sequence[int]) -> "Points":
        return Points(
            *(
                array(column.typecode, map(column.__getitem__, places) if column else ())
                for column in self.columns
            )
        )

    def part(self, start: int, end: int) -> "Points":
        return Points(*(column[start:end] for column in self.columns))

    def chunks(self, *, even: bool) -> Iterator["Points"]:
        """All of one size if `even`, else all full but the last."""
        size = math.ceil(len(self) / math.ceil(len(self) / CHUNK_POINTS)) if even else CHUNK_POINTS
        return (self.part(at, at + size) for at in range(0, len(self), size))


def pieces(points: Points, ranges: Sequence[tuple[int, int]]) -> Iterator[Points]:
    """Cuts points so that no piece spans a stored range of steps that holds none of them, nor many ranges."""
    start = touched = 0
    for first, last in ranges:
        before, through = bisect_left(points.steps, first), bisect_right(points.steps, last)
        touched += before < through
        if through > start and (before == through or touched >= _MOST_MERGED):
            yield points.part(start, through)
            start, touched = through, 0
    if start < len(points):
        yield points.part(start, len(points))


def settled(points: Points) -> Points:
    """One point a step, by rising step: the latest attempt's and, within it, the one reported last."""
    steps = points.steps
    if all(map(operator.lt, steps, steps[1:])):
        return points
    ranks = list(zip(points.attempts, points.times, strict=True))
    winners = {steps[place]: place for place in sorted(range(len(steps)), key=ranks.__getitem__)}
    return points.picked([winners[step] for step in sorted(winners)])


def extremes(values: Iterable[float | None]) -> tuple[float | None, float | None]:
    """The lowest and the highest, passing over NaN."""
    numbers = [value for value in values if value is not None and value == value]
    return (min(numbers), max(numbers)) if numbers else (None, None)


def figure(value: float | None) -> Figure:
    if value is None or math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value


def pack(column: "array[Any]") -> bytes:
    """A byte that names the packing, then 8-byte numbers: as they are, or compressed as eight planes.

    Plane n holds byte n of every number. Neighbours differ in few bytes, so most planes shrink to nothing.
    """
    raw = pack_column(column.typecode, column)
    if len(column) < 4:
        return _RAW + raw
    return _PLANES + zlib.compress(b"".join([raw[plane::8] for plane in range(8)]), 1)


def unpack(code: str, packed: bytes) -> "array[Any]":
    if packed[:1] == _RAW:
        return unpack_column(code, packed[1:])
    planes = zlib.decompress(packed[1:])
    raw, count = bytearray(len(planes)), len(planes) // 8
    for plane in range(8):
        raw[plane::8] = planes[plane * count : (plane + 1) * count]
    return unpack_column(code, raw)
