"""Turns the bytes that a command writes into masked lines in the spool."""

from __future__ import annotations

import codecs
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal, TextIO

from crossdock._tracking.capture import capture_output
from crossdock._tracking.masking import MaskedStream, Secrets
from crossdock._tracking.records import MAX_LINE, MAX_PAYLOAD, Lines
from crossdock._tracking.spool import Spool, now

__all__ = ["Console", "capture_output"]

LAST_LINES = 40
LAST_LINE_LENGTH = 2000
_RECENT_LINES = 200
_PARTIAL_DELAY = 1.0
_RECORD_CHARACTERS = MAX_PAYLOAD // 4 - 16

Entry = tuple[str, str]
"""Text, and how it ends: one of `records.ENDS`."""


class Console:
    """Safe to share between threads."""

    def __init__(self, spool: Spool, secrets: Iterable[str] = ()) -> None:
        self.captured: TextIO | None = None
        """While this process's own output is fed here: its standard output."""
        self._spool = spool
        self._secrets = Secrets()
        self._secrets.add(secrets)
        self._last: deque[str] = deque(maxlen=_RECENT_LINES)
        self.after_fork()
        spool.console = self

    def feed(self, stream: Literal["stdout", "stderr"], data: bytes) -> None:
        """Take bytes as they come from a pipe, cut anywhere."""
        with self._lock:
            state = self._streams[stream]
            self._write(stream, state.feed(data))
            if state.unshown_since is not None:
                self._set_timer(_PARTIAL_DELAY)

    def say(self, text: str) -> None:
        """Add lines of Crossdock's own."""
        self.record("crossdock", text if text.endswith("\n") else text + "\n")

    def record(self, stream: str, text: str) -> None:
        """Add whole lines, apart from whatever line the stream has under way."""
        with self._lock:
            state = _Stream(self._secrets, self._last if stream != "crossdock" else deque(maxlen=0))
            self._write(stream, state.take(self.mask(text)) + state.finish())

    def add_secrets(self, values: Iterable[str]) -> None:
        with self._lock:
            self._secrets.add(values)

    def mask(self, text: str) -> str:
        """The text with no secret and no NUL, fit to be stored."""
        return self._secrets.mask(text.replace("\0", "").encode(errors="replace").decode())

    def last_lines(self) -> list[str]:
        """The command's last lines, with any that are unfinished, as evidence of why it failed."""
        return self.recent_lines()[-LAST_LINES:]

    def recent_lines(self) -> list[str]:
        """More of them: a launcher such as torchrun writes a long report after its worker's error."""
        with self._lock:
            unfinished = [state.head for state in self._streams.values() if state.head]
            return [*self._last, *unfinished]

    def close(self) -> None:
        """End the lines that are under way."""
        with self._lock:
            for name, state in self._streams.items():
                self._write(name, state.finish())
        self._spool.flush()

    def after_fork(self) -> None:
        """Start with no line under way: in a child, those are the parent's to write."""
        self._lock = threading.RLock()
        self._streams = {name: _Stream(self._secrets, self._last) for name in ("stdout", "stderr")}
        self._timer_set = False

    def _set_timer(self, delay: float) -> None:
        if not self._timer_set:
            timer = threading.Timer(delay, self._show_unfinished)
            timer.name, timer.daemon = "crossdock-console", True
            with suppress(RuntimeError):  # With no thread to be had, the line shows when it ends.
                timer.start()
                self._timer_set = True

    def _show_unfinished(self) -> None:
        with self._lock:
            self._timer_set = False
            for name, state in self._streams.items():
                if state.unshown_since is None:
                    continue
                left = state.unshown_since + _PARTIAL_DELAY - time.monotonic()
                if left > 0:
                    self._set_timer(left)
                else:
                    self._write(name, state.show())

    def _write(self, stream: str, entries: list[Entry]) -> None:
        if entries:
            moment = now()
            self._spool.add(*(Lines(stream, text, end, moment) for text, end in _joined(entries)))


class _Stream:
    """One stream's line under way. Of a line that carriage returns redraw, only the latest state is kept."""

    def __init__(self, secrets: Secrets, last: deque[str]) -> None:
        self.head = ""
        """The start of the line, whether or not it has been shown."""
        self.unshown_since: float | None = None
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._masked = MaskedStream(secrets)
        self._last = last
        self._text = ""
        self._open = False
        """Part of this line has gone out, to be continued."""
        self._returned = False
        """The next text draws over this line."""
        self._redrawn = False

    def feed(self, data: bytes) -> list[Entry]:
        return self.take(self._masked.feed(self._decoder.decode(data).replace("\0", "")))

    def take(self, text: str) -> list[Entry]:
        entries: list[Entry] = []
        *whole, rest = text.split("\n")
        for line in whole:
            self._extend(line, entries)
            self._end_line(entries)
        self._extend(rest, entries)
        if rest.strip("\r") and self.unshown_since is None:
            self.unshown_since = time.monotonic()
        return entries

    def show(self) -> list[Entry]:
        self.unshown_since = None
        if self._redrawn and not self._open:
            return [(self._text, "\r")]
        text, self._text, self._open = self._text, "", True
        return [(text, "")]

    def finish(self) -> list[Entry]:
        entries = self.take(self._masked.feed(self._decoder.decode(b"", True)) + self._masked.finish())
        if self.head:
            self._end_line(entries)
        return entries

    def _extend(self, text: str, entries: list[Entry]) -> None:
        _, carriage_return, drawn = text.rstrip("\r").rpartition("\r")
        if drawn and (carriage_return or self._returned):
            if self._open:
                entries.append(("", "\r"))
            self.head, self._text, self._open, self._redrawn = "", "", False, True
        if text:
            self._returned = text.endswith("\r")
        self.head += drawn[: LAST_LINE_LENGTH - len(self.head)]
        self._text += drawn
        if len(self._text) > MAX_LINE:
            *full, self._text = (self._text[at : at + MAX_LINE] for at in range(0, len(self._text), MAX_LINE))
            entries += [(piece, "") for piece in full]
            self._open = True

    def _end_line(self, entries: list[Entry]) -> None:
        entries.append((self._text, "\n"))
        self._last.append(self.head)
        self.head, self._text, self.unshown_since = "", "", None
        self._open = self._returned = self._redrawn = False


def _joined(entries: list[Entry]) -> Iterator[Entry]:
    """Runs of whole lines, each small enough for one record."""
    texts: list[str] = []
    size, last_end = 0, "\n"
    for text, end in entries:
        if last_end != "\n" or size + len(text) > _RECORD_CHARACTERS:
            yield "\n".join(texts), last_end
            texts, size = [], 0
        texts.append(text)
        size, last_end = size + len(text) + 1, end
    yield "\n".join(texts), last_end
