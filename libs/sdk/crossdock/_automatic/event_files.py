"""Reads the scalars in a TensorBoard event file as it grows, with neither TensorBoard nor protobuf.

A record is its length (u64), a checksum of that, an `Event` message and a checksum of that. The field numbers are
those of TensorFlow's event.proto, summary.proto and tensor.proto.
"""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, BinaryIO

from crossdock._automatic.places import CHUNK, Place, Point

_HEADER, _FOOTER, _TAIL = 12, 4, 32
_MAY_BE_A_HEADER = re.compile(rb"(?!\0{4}).{4}\0{4}", re.DOTALL)
_FIXED_SIZES = {1: 8, 5: 4}
_TENSORS = {1: (5, "<f"), 2: (6, "<d"), 3: (7, "<i"), 9: (10, "<q"), 19: (13, "<e")}
"""By dtype: the field that lists its values, and the layout of one."""


def end_of(path: str) -> Place:
    with open(path, "rb") as file:
        return _place(file, file.seek(0, os.SEEK_END))


def read(file: BinaryIO, place: Place, last: bool) -> tuple[list[Point], Place]:
    """The next points. A record that is cut short waits, and a damaged one costs only itself."""
    size = file.seek(0, os.SEEK_END)
    start = place.offset if size >= place.offset and _place(file, place.offset).tail == place.tail else 0
    file.seek(start)
    data, at = file.read(CHUNK), 0
    points: list[Point] = []
    while at + _HEADER <= len(data):
        length = _length(data[at : at + _HEADER])
        if length is None:
            following = _MAY_BE_A_HEADER.search(data, at + 1)
            at = following.start() if following else max(at + 1, len(data) - _HEADER)
            continue
        end = at + _HEADER + length + _FOOTER
        if end <= len(data):
            points += _checked_points(data[at + _HEADER : end - _FOOTER], data[end - _FOOTER : end])
        elif end - at <= CHUNK or start + end > size:
            break
        at = end  # One longer than a chunk is a picture or a graph, and is passed over unread.
    return points, _place(file, start + at)


def _place(file: BinaryIO, offset: int) -> Place:
    start = file.seek(max(0, offset - _TAIL))
    return Place(offset, file.read(offset - start).decode("latin-1"))


@lru_cache(maxsize=1024)
def _length(header: bytes) -> int | None:
    return int.from_bytes(header[:8], "little") if _checksum(header[:8]) == header[8:] else None


def _checked_points(event: bytes, checksum: bytes) -> list[Point]:
    """The checksum comes second, since it is slow and most bytes belong to events with no scalar."""
    with suppress(ValueError, TypeError, IndexError, AttributeError, struct.error):
        if (points := list(_points(event))) and _checksum(event) == checksum:
            return points
    return []


def _points(event: bytes) -> Iterator[Point]:
    fields = dict(_fields(event))
    time, step = struct.unpack("<d", fields.get(1, bytes(8)))[0], _signed(fields.get(2, 0))
    for number, message in _fields(fields.get(5, b"")):
        value = dict(_fields(message)) if number == 1 else {}
        found = struct.unpack("<f", value[2])[0] if 2 in value else _tensors_number(value)
        if found is not None:
            yield Point(value.get(1, b"").decode(errors="replace"), step, found, time)


def _tensors_number(value: dict[int, Any]) -> float | None:
    """None unless it holds a tensor with no dimensions, for no plugin other than that of scalars."""
    tensor = dict(_fields(value.get(8, b"")))
    plugin = dict(_fields(dict(_fields(value.get(9, b""))).get(1, b""))).get(1, b"scalars")
    if plugin != b"scalars" or tensor.get(1) not in _TENSORS or 2 in dict(_fields(tensor.get(2, b""))):
        return None
    field, layout = _TENSORS[tensor[1]]
    if content := tensor.get(4):
        return float(struct.unpack(layout, content)[0])
    if field not in tensor:
        return None
    listed = tensor[field]
    if layout in ("<f", "<d"):
        return float(struct.unpack(layout, listed)[0])
    whole = listed if isinstance(listed, int) else _varint(listed, 0)[0]
    return float(struct.unpack(layout, struct.pack("<H", whole))[0] if layout == "<e" else _signed(whole))


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Each field's number, with an int for a varint and bytes for any other."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key & 7 == 0:
            number, at = _varint(message, at)
            yield key >> 3, number
            continue
        size, at = _varint(message, at) if key & 7 == 2 else (_FIXED_SIZES.get(key & 7, len(message)), at)
        if at + size > len(message):
            raise ValueError("a field runs past its message")
        yield key >> 3, message[at : at + size]
        at += size


def _varint(message: bytes, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        byte, at = message[at], at + 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number & (2**64 - 1), at
    raise ValueError("a varint has over ten bytes")


def _signed(number: int) -> int:
    return number - 2**64 if number >= 2**63 else number


def _checksum(data: bytes) -> bytes:
    """CRC-32C, rotated and offset as TFRecord has it."""
    crc, table = 0xFFFFFFFF, _crc_table()
    for byte in data:
        crc = table[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


@cache
def _crc_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [crc >> 1 ^ (0x82F63B78 if crc & 1 else 0) for crc in table]
    return table
