"""Finds the lines that hold a text, however they were cut into entries. Pure."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from crossdock._tracking.console_text import without_codes

REACH = 256 * 1024
"""How far back from a match the start of its line is sought."""

_LARGEST_VOCABULARY = 8192
_MOST_WORDS = 8
_LETTERS_ONLY = bytes(code if chr(code).isalpha() or code > 127 else ord(" ") for code in range(256))

Entry = dict[str, Any]
"""The fields of a ConsoleLine."""


def vocabulary(texts: Sequence[str], ends: Sequence[str]) -> bytes | None:
    """Each word of a run of entries, once. A line that holds a text holds each of that text's words within a word.

    Numbers are left out: most lines have new ones, while their words repeat. None if it would not be short, or if
    a word may go on in another entry.
    """
    if "" in ends:
        return None
    words = b" ".join(_words("\n".join(map(without_codes, texts))))
    return words if len(words) <= _LARGEST_VOCABULARY else None


def _words(text: str) -> set[bytes]:
    return set(text.casefold().encode().translate(_LETTERS_ONLY).split())


@dataclass
class _OpenLine:
    held: deque[Entry] = field(default_factory=deque)
    size: int = 0
    ending: str = ""
    """As much of its text as a match that ends in the next entry could begin in."""
    matched: bool = False


class Search:
    """An entry is given once its line, up to and with that entry, holds the text. With it come those held back."""

    def __init__(self, text: str, ignore_case: bool) -> None:
        self._ignore_case = ignore_case
        self._text = text.casefold() if ignore_case else text
        self._open: dict[tuple[int, int], dict[str, _OpenLine]] = {}
        self.words = sorted(_words(text), key=len, reverse=True)[:_MOST_WORDS]

    def has_open_line(self, attempt: int, node: int) -> bool:
        return bool(self._open.get((attempt, node)))

    def can_skip(self, attempt: int, node: int, texts: Sequence[str], ends: Sequence[str]) -> bool:
        """Whether `take` would do nothing with any entry of a run. This is many times faster."""
        if "" in ends or self.has_open_line(attempt, node):
            return False
        return self._text not in self._folded("\n".join(map(without_codes, texts)))

    def take(self, entry: Entry) -> list[Entry]:
        streams = self._open.setdefault((entry["attempt"], entry["node"]), {})
        line = streams.pop(entry["stream"], None) or _OpenLine()
        if entry["end"] == "":
            streams[entry["stream"]] = line
        text = line.ending + self._folded(without_codes(entry["text"]))
        if line.matched or self._text in text:
            found = [*line.held, entry]
            line.matched, line.ending = True, ""
            line.held.clear()
            return found
        line.ending = text[-len(self._text) :]
        line.held.append(entry)
        line.size += len(entry["text"])
        while line.size > REACH:
            line.size -= len(line.held.popleft()["text"])
        return []

    def _folded(self, text: str) -> str:
        return text.casefold() if self._ignore_case else text
