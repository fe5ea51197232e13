"""Version 1 of the records that a spool holds and a batch carries. metrics-ingest reads them with this code.

A record is a header and a payload; numbers are little-endian. A reader passes over a kind that it does not
know, so a new kind needs no new version. docs/tracking.md has the layout.
"""

from __future__ import annotations

import re
import struct
import sys
import zlib
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple, Union

BATCH_TYPE = "application/vnd.crossdock.batch.v1"
PAUSE_HEADER = "X-Crossdock-Pause"
"""In the answer to a batch: the seconds that a busy service asks the shipper to gather before its next."""
MAX_PAUSE = 300
MAX_PAYLOAD = 256 * 1024
MAX_NAME = 256
MAX_LINE = 16 * 1024
MAX_POINTS = 8192
STEP_RANGE = range(-(2**63), 2**63)
MACHINE = ":monitor:"
"""Begins the title of a series that tells of a machine, not of the training. Its steps are seconds since 1970."""

STREAMS = ("stdout", "stderr", "crossdock")
ENDS = ("\n", "", "\r")
"""After a line's text: it is whole, the stream's next entry continues it, or that entry draws over it."""

PLOT_KINDS = ("table", "figure", "image", "text", "media")
PLOT_FORMAT = "[a-z0-9]{1,16}"
MAX_PLOT = 64 * 1024 * 1024
PIECE_BYTES = 128 * 1024
"""Of each piece of a plot but its last."""

_MAGIC = b"\xcd\xd0"
_HEADER = struct.Struct("<2sIIB")
_SCALARS, _SINGLE_VALUE, _LINES, _RESUMED, _PLOT_PIECE = 1, 2, 3, 4, 5
_SCALARS_HEAD = struct.Struct("<HHI")
_SINGLE_VALUE_HEAD = struct.Struct("<qd")
_LINES_HEAD = struct.Struct("<qBB")
_RESUMED_HEAD = struct.Struct("<q")
_PLOT_PIECE_HEAD = struct.Struct("<16sqqiIHB16sHH")


class Scalars(NamedTuple):
    title: str
    series: str
    steps: Sequence[int]
    values: Sequence[float]
    times: Sequence[int]
    """Milliseconds since 1970, as is every time here."""


class SingleValue(NamedTuple):
    name: str
    value: float
    time: int


class Lines(NamedTuple):
    stream: str
    text: str
    """One or more lines, with a line feed between each two."""
    end: str
    """Of the last line."""
    time: int


class Resumed(NamedTuple):
    """The attempt has taken up the checkpoint of this step."""

    step: int


class PlotPiece(NamedTuple):
    """Each piece describes its plot, so that pieces may arrive in any order."""

    id: str
    kind: str
    format: str
    """The extension that a file of it has."""
    title: str
    series: str
    iteration: int
    time: int
    history: int
    """How many of its kind, title and series are kept. With 0, all are."""
    size: int
    number: int
    """From 0."""
    data: bytes


Decoded = Union[Scalars, SingleValue, Lines, Resumed, PlotPiece]


class Scan(NamedTuple):
    records: list[bytes]
    consumed: int
    """Where the next scan starts."""


def pack_column(code: str, numbers: Sequence[Any]) -> bytes:
    column = array(code, numbers)
    if sys.byteorder == "big":
        column.byteswap()
    return column.tobytes()


def unpack_column(code: str, data: bytes | bytearray) -> array[Any]:
    column = array(code, data)
    if sys.byteorder == "big":
        column.byteswap()
    return column


def encode(record: Decoded) -> bytes:
    if isinstance(record, Scalars):
        title, series = record.title.encode(), record.series.encode()
        kind, head = _SCALARS, _SCALARS_HEAD.pack(len(title), len(series), len(record.steps))
        columns = ("q", record.steps), ("d", record.values), ("q", record.times)
        body = title + series + b"".join([pack_column(*column) for column in columns])
    elif isinstance(record, SingleValue):
        kind, head = _SINGLE_VALUE, _SINGLE_VALUE_HEAD.pack(record.time, record.value)
        body = record.name.encode()
    elif isinstance(record, Resumed):
        kind, head, body = _RESUMED, _RESUMED_HEAD.pack(record.step), b""
    elif isinstance(record, PlotPiece):
        kind, head, body = _PLOT_PIECE, _describe_piece(record), record.data
    else:
        kind = _LINES
        head = _LINES_HEAD.pack(record.time, STREAMS.index(record.stream), ENDS.index(record.end))
        body = record.text.encode(errors="replace")
    payload = head + body
    return _HEADER.pack(_MAGIC, len(payload), zlib.crc32(payload, kind), kind) + payload


def scan(data: bytes, *, whole: bool) -> Scan:
    """The sound records in `data`, passing over damage. Unless `whole`, one cut short may yet be finished."""
    records, at = [], 0
    while at + _HEADER.size <= len(data):
        magic, length, checksum, kind = _HEADER.unpack_from(data, at)
        end = at + _HEADER.size + length
        if magic == _MAGIC and length <= MAX_PAYLOAD:
            if end > len(data) and not whole:
                break
            if end <= len(data) and zlib.crc32(data[end - length : end], kind) == checksum:
                records.append(data[at:end])
                at = end
                continue
        following = data.find(_MAGIC, at + 1)
        at = following if following >= 0 else len(data) - 1
    return Scan(records, len(data) if whole else at)


def split(data: bytes, most: int) -> list[bytes]:
    """The records of a batch. Raises ValueError unless it is nothing but sound records, `most` at the most."""
    records: list[bytes] = []
    at = 0
    while at < len(data):
        if len(records) == most:
            raise ValueError(f"it holds over {most} records")
        magic, length, checksum, kind = _HEADER.unpack(data[at : at + _HEADER.size].ljust(_HEADER.size))
        if magic == _MAGIC and length > MAX_PAYLOAD:
            raise ValueError(f"the record at byte {at} is damaged, or over {MAX_PAYLOAD // 1024} KiB")
        record = data[at : at + _HEADER.size + length]
        sound = magic == _MAGIC and len(record) == _HEADER.size + length
        if not sound or zlib.crc32(record[_HEADER.size :], kind) != checksum:
            raise ValueError(f"the record at byte {at} is damaged")
        records.append(record)
        at += len(record)
    return records


def decode(record: bytes) -> Decoded | None:
    """None for a kind that this release does not know. Raises ValueError for one that is malformed."""
    kind, payload = record[_HEADER.size - 1], record[_HEADER.size :]
    try:
        if kind == _SCALARS:
            return _decode_scalars(payload)
        if kind == _SINGLE_VALUE:
            time, value = _SINGLE_VALUE_HEAD.unpack_from(payload)
            return SingleValue(check_name(payload[_SINGLE_VALUE_HEAD.size :].decode()), value, time)
        if kind == _LINES:
            time, stream, end = _LINES_HEAD.unpack_from(payload)
            text = payload[_LINES_HEAD.size :].decode(errors="replace").replace("\0", "")
            return Lines(STREAMS[stream], text, ENDS[end], time)
        if kind == _RESUMED:
            return Resumed(*_RESUMED_HEAD.unpack_from(payload))
        if kind == _PLOT_PIECE:
            return _decode_piece(payload)
    except (struct.error, IndexError):
        raise ValueError(f"a record of kind {kind} is malformed") from None
    return None


def piece_count(size: int) -> int:
    return max(1, -(-size // PIECE_BYTES))


def check_name(name: str) -> str:
    if not 0 < len(name) <= MAX_NAME:
        raise ValueError(f"a name must have 1 to {MAX_NAME} characters, not {len(name)}")
    if "\0" in name:
        raise ValueError("a name cannot hold a NUL character")
    name.encode()  # Refuses a lone surrogate.
    return name


def _decode_scalars(payload: bytes) -> Scalars:
    title_size, series_size, count = _SCALARS_HEAD.unpack_from(payload)
    series_at = _SCALARS_HEAD.size + title_size
    at, size = series_at + series_size, 8 * count
    if not count or len(payload) != at + 3 * size:
        raise ValueError("a record of scalars does not hold as many points as it says")
    return Scalars(
        check_name(payload[_SCALARS_HEAD.size : series_at].decode()),
        check_name(payload[series_at:at].decode()),
        unpack_column("q", payload[at : at + size]),
        unpack_column("d", payload[at + size : at + 2 * size]),
        unpack_column("q", payload[at + 2 * size :]),
    )


def _describe_piece(piece: PlotPiece) -> bytes:
    title, series = piece.title.encode(), piece.series.encode()
    numbers = piece.time, piece.iteration, piece.history, piece.size, piece.number
    words = PLOT_KINDS.index(piece.kind), piece.format.encode(), len(title), len(series)
    return _PLOT_PIECE_HEAD.pack(bytes.fromhex(piece.id), *numbers, *words) + title + series


def _decode_piece(payload: bytes) -> PlotPiece:
    head = _PLOT_PIECE_HEAD.unpack_from(payload)
    plot_id, time, iteration, history, size, number, kind, padded, title_size, series_size = head
    series_at = _PLOT_PIECE_HEAD.size + title_size
    data, extension = payload[series_at + series_size :], padded.rstrip(b"\0").decode()
    if size > MAX_PLOT:
        raise ValueError(f"a plot is over {MAX_PLOT // 2**20} MiB")
    if number >= piece_count(size) or len(data) != min(PIECE_BYTES, size - number * PIECE_BYTES):
        raise ValueError("a piece of a plot does not fit its place")
    if not re.fullmatch(PLOT_FORMAT, extension):
        raise ValueError("a plot's format is not a file extension")
    title = check_name(payload[_PLOT_PIECE_HEAD.size : series_at].decode())
    series = check_name(payload[series_at : series_at + series_size].decode())
    return PlotPiece(
        plot_id.hex(),
        PLOT_KINDS[kind],
        extension,
        title,
        series,
        iteration,
        time,
        history,
        size,
        number,
        data,
    )
