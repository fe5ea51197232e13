"""Prints a task's console."""

import re
import sys
from collections.abc import Iterable, Iterator
from typing import Annotated

import typer

from crossdock._api import Record

TaskId = Annotated[str, typer.Argument(metavar="TASK", help="The task's id, or the start of it.")]

_ESCAPE = re.compile(
    r"(?P<colour>\x1b\[[0-9;:]*m)"
    r"|\x1b\[[0-?]*[ -/]*[@-~]"  # Cursor movements and the like.
    r"|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"  # Window titles, links and the clipboard.
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)
_CLEAR_LINE, _PLAIN = "\r\x1b[K", "\x1b[0m"


def print_console(lines: Iterable[Record], flush: bool = True) -> None:
    """Print what `console_lines` gives. A terminal gets a task's colours, and none of its other control codes."""
    encoding = sys.stdout.encoding or "utf-8"
    for piece in render(lines, sys.stdout.isatty()):
        print(piece.encode(encoding, "replace").decode(encoding), end="", flush=flush)


def render(lines: Iterable[Record], terminal: bool) -> Iterator[str]:
    writer, end, latest = None, "\n", 0
    for line in lines:
        if writer and writer[0] != line["attempt"]:
            note = ", late output" if line["attempt"] < latest else ""
            yield "\n" * (end != "\n") + f"--- attempt {line['attempt']}{note} ---\n"
            end = "\n"
        latest = max(latest, line["attempt"])
        previous, writer = writer, (line["attempt"], line["node"], line["stream"])
        text = _ESCAPE.sub(r"\g<colour>" if terminal else "", line["text"])
        if terminal and "\x1b" in text:
            text += _PLAIN
        if end == "\r" and terminal:
            text = _CLEAR_LINE + text
        elif end == "\r" or (end == "" and writer != previous):
            text = "\n" + text
        end = line["end"]
        yield text + "\n" if end == "\n" else text
    if end != "\n":
        yield "\n"
