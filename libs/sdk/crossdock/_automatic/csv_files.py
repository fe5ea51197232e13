"""Reads a `metrics.csv` as it grows. Lightning writes the whole file again whenever it gains a column."""

from __future__ import annotations

import csv
import os
from contextlib import suppress
from typing import BinaryIO

from crossdock._automatic.places import CHUNK, Place, Point, Unreadable
from crossdock._tracking.records import STEP_RANGE

NAME = "metrics.csv"
_COUNTERS = ("step", "iteration", "epoch")
_LAST_ROW = 64 * 1024


def end_of(path: str) -> Place:
    with open(path, "rb") as file:
        header = file.readline(CHUNK).decode("latin-1")
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - _LAST_ROW))
        data = file.read(_LAST_ROW)
        tail = data[data.rfind(b"\n", 0, -1) + 1 :].decode("latin-1")
        return Place(start + len(data), tail, header, os.fstat(file.fileno()).st_mtime_ns)


def read(file: BinaryIO, place: Place, last: bool) -> tuple[list[Point], Place]:
    """The next points. A row with no line end counts only in the `last` read."""
    file.seek(0)
    header = _line(file)
    if not header.endswith("\n"):
        return [], place
    columns = _cells(header)
    counter = _counter(columns)
    place = _resumed(file, place, header)
    file.seek(place.offset)
    offset, tail = place.offset, place.tail
    points: list[Point] = []
    while offset - place.offset < CHUNK and (line := _line(file)) and (last or line.endswith("\n")):
        offset, tail = offset + len(line), line
        points += _points(columns, counter, _cells(line))
    return points, Place(offset, tail, header)


def _resumed(file: BinaryIO, place: Place, header: str) -> Place:
    """Where the unread rows begin in the file as it is now."""
    start, status = Place(len(header), header, header), os.fstat(file.fileno())
    if header == place.header:
        file.seek(place.offset - len(place.tail))
        same = file.read(len(place.tail)).decode("latin-1") == place.tail
        # An earlier run's file that was written to, yet has not grown, holds a new run with the same numbers.
        repeated = place.modified not in (0, status.st_mtime_ns) and status.st_size == place.offset
        return place if same and not repeated else start
    if place.tail != place.header:
        latest, columns, offset = _filled(_cells(place.header), place.tail), _cells(header), start.offset
        while (line := _line(file)).endswith("\n"):
            offset += len(line)
            if _filled(columns, line) == latest:
                return Place(offset, line, header)
    return start


def _line(file: BinaryIO) -> str:
    line = file.readline(CHUNK)
    if len(line) == CHUNK:
        raise Unreadable(f"it has a row of over {CHUNK // 2**20} MiB")
    return line.decode("latin-1")


def _cells(line: str) -> list[str]:
    try:
        text = line.encode("latin-1").decode("utf-8-sig", errors="replace")
        return [cell.strip() for cell in next(csv.reader([text], skipinitialspace=True), [])]
    except csv.Error:
        return []


def _filled(columns: list[str], line: str) -> dict[str, str]:
    return {name: cell for name, cell in zip(columns, _cells(line)) if cell}


def _counter(columns: list[str]) -> int:
    names = [name.lower() for name in columns]
    for counter in _COUNTERS:
        if counter in names:
            return names.index(counter)
    raise Unreadable("its first row names no column step, iteration or epoch, between commas")


def _points(columns: list[str], counter: int, cells: list[str]) -> list[Point]:
    """An empty cell, or one with text, is no point."""
    try:
        step = int(cells[counter]) if cells[counter].isdigit() else int(float(cells[counter]))
    except (IndexError, ValueError, OverflowError):
        return []
    points = []
    if len(cells) == len(columns) and step in STEP_RANGE:
        for index, (name, cell) in enumerate(zip(columns, cells)):
            if name and cell and index != counter:
                with suppress(ValueError):
                    points.append(Point(name, step, float(cell)))
    return points
