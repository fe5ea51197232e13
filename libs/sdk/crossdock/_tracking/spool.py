"""A process's append-only writer. Each has files of its own, so writers need no lock between them."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

from crossdock._tracking.records import MAX_POINTS, Decoded, Lines, Scalars, encode

if TYPE_CHECKING:
    from crossdock._tracking.console import Console

SUFFIX = ".spool1"
"""Ends a segment's name, `WRITER.NUMBER.spool1`. Once a writer has begun a segment, its earlier ones are sealed."""
SEGMENT_BYTES = 1024 * 1024
MAX_UNWRITTEN = 16 * 1024 * 1024
_WRITE_PERIOD = 0.1

_spools: weakref.WeakValueDictionary[int, Spool] = weakref.WeakValueDictionary()
_bells: dict[str, threading.Event] = {}


def now() -> int:
    return time.time_ns() // 1_000_000


def bell(folder: Path) -> threading.Event:
    """Set when this process writes lines to the folder, so that its shipper need not poll often."""
    return _bells.setdefault(os.path.realpath(folder), threading.Event())


def _all_spools() -> list[Spool]:
    """Safe while another thread makes one."""
    return [spool for reference in _spools.valuerefs() if (spool := reference())]


def spools_of(folder: Path) -> list[Spool]:
    return [spool for spool in _all_spools() if spool.folder == Path(os.path.realpath(folder))]


class Spool:
    """Scalars wait in memory for a tenth of a second; all else is written at once. No method raises OSError."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.realpath(folder))
        self.console: Console | None = None
        """The one that writes here, if it is in this process."""
        self._segment: int | None = None
        self._begin(child=_is_multiprocessing_child())
        _spools[id(self)] = self

    def add_scalar(self, key: tuple[str, str], step: int, value: float) -> None:
        """`key` is a title and a series. The caller has checked all three."""
        points = self._points.get(key)
        if points is None:
            points = self._points.setdefault(key, [])
        points.extend((step, value, time.time_ns() // 1_000_000))  # One atomic call, so threads need no lock.
        if self._eager:
            self.flush()
        elif not self._flush_asked:
            self._flush_soon()

    def add(self, *records: Decoded) -> None:
        with self._lock:
            for record in records:
                self._keep(encode(record))
            self._write(ring=True)

    def flush(self) -> None:
        """Hand everything to the operating system, where it outlives this process."""
        with self._lock:
            for key, points in self._points.copy().items():
                while taken := points[: 3 * MAX_POINTS]:
                    del points[: len(taken)]
                    self._keep(encode(Scalars(*key, taken[0::3], taken[1::3], taken[2::3])))
            self._write()

    def take_unwritten(self, room: int) -> list[bytes]:
        """Records that the disk had no room for, for a shipper in this process."""
        taken = []
        with self._lock:
            while self._unwritten and len(self._unwritten[0]) <= room:
                taken.append(self._pop())
                room -= len(taken[-1])
        return taken

    @property
    def behind(self) -> bool:
        return bool(self._unwritten)

    def _begin(self, child: bool) -> None:
        """After a fork too, where what waits in memory is the parent's to write."""
        self._close_segment()
        # A child often ends with `os._exit` or is terminated, with no chance to flush: it keeps nothing back.
        self._eager = child
        self._writer = f"{time.time_ns():016x}-{os.urandom(4).hex()}"
        self._number = 0
        self._size = 0
        self._points: dict[tuple[str, str], list[Any]] = {}
        self._unwritten: deque[bytes] = deque()
        self._unwritten_bytes = 0
        self._dropped = 0
        self._lock = threading.RLock()  # A signal handler may report while its thread holds this.
        self._writing = False
        self._flush_asked = False
        self._bell = bell(self.folder)

    def _flush_soon(self) -> None:
        self._flush_asked = True
        if not _flusher.ask(self):
            self._eager = True
            self.flush()

    def _keep(self, record: bytes) -> None:
        if self._unwritten_bytes + len(record) > MAX_UNWRITTEN:
            self._write()
        if self._unwritten_bytes + len(record) > MAX_UNWRITTEN:
            self._dropped += 1
            return
        if self._dropped:
            text = f"The spool's disk was full: {self._dropped} records of the task's output were lost."
            record, self._dropped = encode(Lines("crossdock", text, "\n", now())) + record, 0
        self._unwritten.append(record)
        self._unwritten_bytes += len(record)

    def _pop(self) -> bytes:
        self._unwritten_bytes -= len(self._unwritten[0])
        return self._unwritten.popleft()

    def _write(self, ring: bool = False) -> None:
        if self._writing:
            return
        try:
            self._writing = True
            while self._unwritten:
                self._write_first()
        except OSError:
            if not (self._flush_asked or self._eager):
                self._flush_soon()
        finally:
            if ring:
                self._bell.set()
            self._writing = False

    def _write_first(self) -> None:
        if self._size >= SEGMENT_BYTES:
            self._close_segment()
        if self._segment is None:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path = self.folder / f"{self._writer}.{self._number + 1:08}{SUFFIX}"
            self._segment = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            self._number, self._size = self._number + 1, 0
        written = os.write(self._segment, self._unwritten[0])
        self._size += written
        if written < len(self._unwritten[0]):
            self._close_segment()  # The torn record ends its segment, and goes whole into the next.
            raise OSError("the disk took only part of a record")
        self._pop()

    def _close_segment(self) -> None:
        segment, self._segment = self._segment, None
        if segment is not None:
            with suppress(OSError):
                os.close(segment)

    def __del__(self) -> None:
        self._close_segment()


class _Flusher:
    """The one thread that flushes a process's spools. It starts when first needed, and sleeps while idle."""

    def __init__(self) -> None:
        self._asked: SimpleQueue[Spool] = SimpleQueue()
        self._started = False

    def ask(self, spool: Spool) -> bool:
        """False if no thread is to be had: the interpreter is ending, or the process has too many."""
        if not self._started:
            try:
                threading.Thread(target=self._run, name="crossdock-spool", daemon=True).start()
            except RuntimeError:
                return False
            self._started = True
        self._asked.put(spool)
        return True

    def _run(self) -> None:
        while True:
            self._flush_after_a_while({self._asked.get()})

    def _flush_after_a_while(self, spools: set[Spool]) -> None:
        time.sleep(_WRITE_PERIOD)
        with suppress(Empty):
            while True:
                spools.add(self._asked.get_nowait())
        for spool in spools:
            spool._flush_asked = False
            spool.flush()


_flusher = _Flusher()


def _is_multiprocessing_child() -> bool:
    process = sys.modules.get("multiprocessing.process")
    return process is not None and process.parent_process() is not None


def _after_fork() -> None:
    global _flusher
    _flusher = _Flusher()
    _bells.clear()
    for spool in _all_spools():
        spool._begin(child=True)
        if spool.console:
            spool.console.after_fork()


def _at_exit() -> None:
    for spool in _all_spools():
        spool._eager = True  # Exit handlers that run after this one may still report.
        spool.flush()


os.register_at_fork(after_in_child=_after_fork)
atexit.register(_at_exit)
