"""Turns a console's entries into text. Pure. metrics-ingest writes a download with this code."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crossdock._api import Record

_ESCAPE = re.compile(
    r"(?P<colour>\x1b\[[0-9;:]*m)"
    r"|\x1b\[[0-?]*[ -/]*[@-~]"  # Cursor movements and the like.
    r"|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"  # Window titles, links and the clipboard.
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)
_CLEAR_LINE, _PLAIN = "\r\x1b[K", "\x1b[0m"


def without_codes(text: str) -> str:
    return text if text.isprintable() else _ESCAPE.sub("", text)


class Rendering:
    """A terminal gets a task's colours and, with `redraw`, its progress bars. It gets no other control codes."""

    def __init__(self, terminal: bool = False, redraw: bool = True) -> None:
        self._terminal = terminal
        self._redraw = terminal and redraw
        self._writer: tuple[int, int, str] | None = None
        self._end = "\n"
        self._latest = 0

    def take(self, line: Record) -> str:
        attempt, node = line["attempt"], line["node"]
        previous, self._writer = self._writer, (attempt, node, line["stream"])
        if previous and previous[0] != attempt:
            note = ", late output" if attempt < self._latest else ""
            start = f"{self.finish()}--- attempt {attempt}{note} ---\n"
        elif self._end == "\r" and self._redraw:
            start = _CLEAR_LINE
        elif self._end == "" and self._writer == previous:
            start, node = "", 0
        else:
            start = self.finish()
        self._latest, self._end = max(self._latest, attempt), line["end"]
        text = _ESCAPE.sub(r"\g<colour>", line["text"]) if self._terminal else without_codes(line["text"])
        label = f"[node {node}] " if node else ""
        ending = _PLAIN * ("\x1b" in text) + "\n" * (self._end == "\n")
        return f"{start}{label}{text}{ending}"

    def finish(self) -> str:
        """What ends the line under way."""
        return "" if self._end == "\n" else "\n"


def render(lines: Iterable[Record], terminal: bool, redraw: bool = True) -> Iterator[str]:
    rendering = Rendering(terminal, redraw)
    yield from map(rendering.take, lines)
    if rest := rendering.finish():
        yield rest
