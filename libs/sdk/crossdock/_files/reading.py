"""Reads the files that are to be sent. Buffers are used again, since fresh memory costs more than a copy."""

from __future__ import annotations

import hashlib
import os
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

from crossdock._api import Record
from crossdock.errors import Invalid

_CHUNK = 2**20


def size_of(path: Path) -> int:
    with _reading(path):
        found = os.stat(path)
    if not stat.S_ISREG(found.st_mode):
        raise Invalid(f"{path} is not a regular file")
    return found.st_size


def describe(path: Path, count: Callable[[int], None] | None = None) -> Record:
    hasher, size, expected = hashlib.sha256(), 0, size_of(path)
    with _reading(path), FileIO(path) as file:
        for chunk in chunks_of(file, expected):
            hasher.update(chunk)
            size += len(chunk)
            if count:
                count(len(chunk))
    return {"digest": hasher.hexdigest(), "size": size}


def chunks_of(file: FileIO, expected: int) -> Iterator[memoryview]:
    """To the end of the file. Each chunk overwrites the one before."""
    buffer = memoryview(bytearray(min(_CHUNK, expected + 4096)))
    while length := file.readinto(buffer):
        yield buffer[:length]


def read_into(buffer: memoryview, path: Path, offset: int = 0) -> memoryview:
    with _reading(path), open(path, "rb") as file:
        file.seek(offset)
        if file.readinto(buffer) != len(buffer):
            raise changed(path)
    return buffer


def changed(path: Path) -> Invalid:
    return Invalid(f"{path} changed while it was being uploaded", "Upload it once it is complete.")


class Buffers:
    """Lends at most `budget` bytes at once, or one buffer that is larger."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._lent = 0
        self._free: list[bytearray] = []
        self._returned = threading.Condition()

    @contextmanager
    def lend(self, size: int) -> Iterator[memoryview]:
        with self._returned:
            self._returned.wait_for(lambda: self._lent + size <= self._budget or not self._lent)
            self._free = [each for each in self._free if len(each) >= size]
            buffer = self._free.pop() if self._free else bytearray(size)
            self._lent += len(buffer)
        try:
            yield memoryview(buffer)[:size]
        finally:
            with self._returned:
                self._lent -= len(buffer)
                self._free.append(buffer)
                self._returned.notify_all()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}") from None
