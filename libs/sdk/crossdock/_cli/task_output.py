"""`crossdock task logs` and `crossdock task metrics`."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Annotated, Optional, Union

import typer

from crossdock._api import Record, default_api
from crossdock._cli import output
from crossdock._tracking.reading import console_lines

TaskId = Annotated[str, typer.Argument(metavar="TASK", help="The task's id, or the start of it.")]

_ESCAPE = re.compile(
    r"(?P<colour>\x1b\[[0-9;:]*m)"
    r"|\x1b\[[0-?]*[ -/]*[@-~]"  # Cursor movements and the like.
    r"|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"  # Window titles, links and the clipboard.
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)
_CLEAR_LINE, _PLAIN = "\r\x1b[K", "\x1b[0m"


def logs(
    task: TaskId,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the task ends.")
    ] = False,
    tail: Annotated[
        Optional[int], typer.Option(min=0, metavar="N", help="Start with the last N lines.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """Print a task's console."""
    lines = console_lines(default_api(), task, follow, tail)
    if as_json:
        for line in lines:
            print(json.dumps(line), flush=follow)
    else:
        print_console(lines, flush=follow)


def metrics(task: TaskId, as_json: output.JsonFlag = False) -> None:
    """Show a task's series and single values."""
    found = default_api().get("/tasks/{task_id}/metrics", task_id=task)
    if as_json:
        output.print_json(found)
        return
    if not (found["series"] or found["values"]):
        output.note("The task has reported no metrics.")
    output.print_table(
        ("title", "series", "last", "min", "max", "step", "points"),
        (
            (row["title"], row["series"], *_figures(row), row["step"], row["points"])
            for row in found["series"]
        ),
    )
    if found["series"] and found["values"]:
        print()
    output.print_table(("name", "value"), ((name, _figure(value)) for name, value in found["values"].items()))


def print_console(lines: Iterable[Record], flush: bool = True) -> None:
    """Print what `console_lines` gives. A terminal gets a task's colours, and none of its other control codes."""
    encoding = sys.stdout.encoding or "utf-8"
    for piece in render(lines, sys.stdout.isatty()):
        print(piece.encode(encoding, "replace").decode(encoding), end="", flush=flush)


def render(lines: Iterable[Record], terminal: bool) -> Iterator[str]:
    writer, end = None, "\n"
    for line in lines:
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


def _figures(row: Record) -> list[str]:
    return [_figure(row[name]) for name in ("last", "min", "max")]


def _figure(value: Union[float, str]) -> str:
    number = float(value)
    return str(int(number)) if number.is_integer() and abs(number) < 1e15 else f"{number:.6g}"
