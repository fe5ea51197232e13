"""`crossdock task metrics`."""

from typing import Union

from crossdock._api import Record, default_api
from crossdock._cli import output
from crossdock._cli.task_output import TaskId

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
