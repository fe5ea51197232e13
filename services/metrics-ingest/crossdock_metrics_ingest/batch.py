"""Reads the body of a batch. Pure."""

import zlib
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from crossdock._tracking import records
from crossdock_chassis.problems import Invalid, TooLarge
from crossdock_metrics_ingest.points import Points, settled

MAX_BYTES = 2 * 1024 * 1024
"""As it is sent, and also once it is decompressed."""
_MAX_RECORDS = 100_000

SeriesName = tuple[str, str]


class Line(NamedTuple):
    time: int
    stream: str
    text: str
    end: str


@dataclass
class Batch:
    scalars: dict[SeriesName, Points] = field(default_factory=dict)
    values: dict[str, records.SingleValue] = field(default_factory=dict)
    console: list[records.Lines] = field(default_factory=list)
    plots: list[records.PlotPiece] = field(default_factory=list)
    resumed_at: int | None = None


def read_batch(body: bytes, attempt: int) -> Batch:
    try:
        found = [records.decode(record) for record in records.split(_decompress(body), _MAX_RECORDS)]
    except (ValueError, zlib.error) as error:
        raise Invalid(f"the batch cannot be read: {error}") from None
    batch = Batch()
    scalars: defaultdict[SeriesName, Points] = defaultdict(Points)
    for record in found:
        match record:
            case records.Scalars():
                points = scalars[record.title, record.series]
                points.steps.extend(record.steps)
                points.values.extend(record.values)
                points.times.extend(record.times)
                points.attempts.extend(array("q", [attempt]) * len(record.steps))
            case records.SingleValue() if record.time >= batch.values.get(record.name, record).time:
                batch.values[record.name] = record
            case records.Lines():
                batch.console.append(record)
            case records.PlotPiece():
                batch.plots.append(record)
            case records.Resumed() if batch.resumed_at is None:
                batch.resumed_at = record.step
    batch.scalars = {name: settled(points) for name, points in scalars.items()}
    return batch


def lines_of(record: records.Lines) -> list[Line]:
    *whole, last = record.text.split("\n")
    lines = [Line(record.time, record.stream, text, "\n") for text in whole]
    return [*lines, Line(record.time, record.stream, last, record.end)]


def _decompress(body: bytes) -> bytes:
    stream = zlib.decompressobj()
    data = stream.decompress(body, MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise TooLarge(
            f"the batch holds over {MAX_BYTES // 2**20} MiB", "Send its records in several batches."
        )
    if not stream.eof or stream.unused_data:
        raise ValueError("it is not one whole zlib stream")
    return data
