"""Prints a task's console and its metrics."""

import re
import sys
from collections.abc import Iterable, Iterator
from typing import Annotated, Union

import typer

from crossdock._api import Record, default_api
from crossdock._cli import output

TaskId = Annotated[str, typer.Argument(metavar="TASK", help="The task's id, or the start of it.")]

_ESCAPE = re.compile(
    r"(?P<colour>\x1b\[[0-9;:]*m)"
    r"|\x1b\[[0-?]*[ -/]*[@-~]"  # Cursor movements and the like.
    r"|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"  # Window titles, links and the clipboard.
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)
_CLEAR_LINE, _PLAIN = "\r\x1b[K", "\x1b[0m"
_MOST_STARTS = 4


def metrics(task: TaskId, as_json: output.JsonFlag = False) -> None:
    """Show a task's series and single values, and where its attempts begin."""
    found = default_api().get("/tasks/{task_id}/metrics", task_id=task)
    if as_json:
        output.print_json(found)
        return
    if not (found["series"] or found["values"]):
        output.note("The task has reported no metrics.")
    _print_series(found["series"])
    if found["series"] and found["values"]:
        print()
    output.print_table(("name", "value"), ((name, _figure(value)) for name, value in found["values"].items()))
    if found["resumed"]:
        print()
    for each in found["resumed"]:
        print(f"Attempt {each['attempt']} resumed from the checkpoint of step {each['step']}.")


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


def _print_series(series: list[Record]) -> None:
    several = len({start["attempt"] for row in series for start in row["starts"]}) > 1
    columns = ["title", "series", "last", "min", "max", "step", "points"] + ["attempts"] * several
    rows = (
        (row["title"], row["series"], *_figures(row), row["step"], row["points"], _starts(row))
        for row in series
    )
    output.print_table(columns, (row[: len(columns)] for row in rows))


def _starts(row: Record) -> str:
    starts = [f"{start['attempt']} from {start['step']}" for start in row["starts"]]
    return ", ".join(starts if len(starts) <= _MOST_STARTS else ["...", *starts[-_MOST_STARTS:]])


def _figures(row: Record) -> list[str]:
    return [_figure(row[name]) for name in ("last", "min", "max")]


def _figure(value: Union[float, str]) -> str:
    number = float(value)
    return str(int(number)) if number.is_integer() and abs(number) < 1e15 else f"{number:.6g}"
