"""Prints a task's console."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Optional, TextIO

import typer

from crossdock._api import Record
from crossdock._tracking.console_text import render
from crossdock.errors import Invalid

TaskId = Annotated[str, typer.Argument(metavar="TASK", help="The task's id, or the start of it.")]


def print_console(
    lines: Iterable[Record], flush: bool = True, file: Optional[TextIO] = None, redraw: bool = True
) -> bool:
    """Print what `console_lines` gives, and say whether there was any."""
    file, found = file or sys.stdout, False
    encoding = file.encoding or "utf-8"
    for piece in render(lines, file.isatty(), redraw):
        print(piece.encode(encoding, "replace").decode(encoding), end="", file=file, flush=flush)
        found = True
    return found


def print_as_json(lines: Iterable[Record], flush: bool, file: TextIO) -> bool:
    found = False
    for line in lines:
        print(json.dumps(line), file=file, flush=flush)
        found = True
    return found


@contextmanager
def writing(path: Optional[Path]) -> Iterator[TextIO]:
    """The file or, with none, standard output."""
    if path is None:
        yield sys.stdout
        return
    try:
        with open(path, "w", encoding="utf-8", newline="") as file:
            yield file
    except OSError as error:
        raise Invalid(f"{path} cannot be written: {error.strerror}") from None
