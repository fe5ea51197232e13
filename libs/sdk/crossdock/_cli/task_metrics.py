"""`crossdock task metrics`."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Annotated, Optional

import typer

from crossdock._api import Record, default_api
from crossdock._cli import chart, curves, output, series_export
from crossdock._cli.task_output import TaskId
from crossdock._tracking.records import MACHINE
from crossdock.errors import Invalid

_MOST_STARTS = 4
_WORDS = {"cpu": " CPU", "gib": ", GiB", "percent": ", %"}
_MOST_LINES = 8
_FOLDED_AT = 16
_ALIKE = 10
"""Series of one title share a chart if their sizes are within this factor."""


def metrics(
    task: TaskId,
    names: Annotated[
        Optional[list[str]],
        typer.Argument(metavar="[NAME]...", help="Only these: a title, a series, title/series or 'eval*'."),
    ] = None,
    machine: Annotated[
        bool, typer.Option("--machine", help="Show its use of CPU, memory and GPU instead.")
    ] = False,
    log: curves.LogFlag = False,
    smooth: curves.SmoothFlag = False,
    from_step: curves.FromStep = None,
    to_step: curves.ToStep = None,
    draw: curves.CurvesFlag = True,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print every point as CSV.")] = False,
    points: Annotated[bool, typer.Option("--points", help="Print every point as JSON.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Show a task's series and single values, and draw its curves."""
    if as_csv and (as_json or points):
        raise Invalid(f"give --csv or {'--points' if points else '--json'}, not both")
    curves.check_steps(from_step, to_step)
    api = default_api()
    found = api.get("/tasks/{task_id}/metrics", task_id=task, query={"machine": machine or None})
    kept = curves.chosen([*map(curves.full_name, found["series"]), *found["values"]], names or ())
    found["series"] = [row for row in found["series"] if curves.full_name(row) in kept]
    found["values"] = {name: value for name, value in found["values"].items() if name in kept}
    reader = curves.Reader(api, from_step, to_step, machine)
    if as_csv or points:
        export = series_export.print_csv if as_csv else series_export.print_json
        return export(reader, found["task_id"], found["series"] if names else [None])
    if as_json:
        return output.print_json(found)
    if not (found["series"] or found["values"]):
        return output.note(f"The task has reported no {'use of its machine' if machine else 'metrics'}.")
    (_print_machine if machine else _print_summary)(found)
    groups = list(_by_measure(found["series"]) if machine else _by_title(found["series"])) if draw else []
    shown = groups if names else groups[: curves.MOST_CHARTS]
    look = curves.look_for(len(shown), log, smooth)
    charts = [_chart(reader, found, title, rows, look) for title, rows in shown]
    return curves.print_charts(charts, look, len(groups) - len(shown), "Name them, or give '*' for all.")


def _print_summary(found: Record) -> None:
    series, values = found["series"], found["values"]
    several = len({start["attempt"] for row in series for start in row["starts"]}) > 1
    columns = ["title", "series", "last", "min", "max", "step", "points"] + ["attempts"] * several
    _print_fitted(
        columns,
        [
            (row["title"], row["series"], *_figures(row), row["step"], row["points"], _starts(row))
            for row in series
        ],
    )
    if series and values:
        print()
    output.print_table(("name", "value"), ((name, output.figure(value)) for name, value in values.items()))
    if found["resumed"]:
        print()
    for each in found["resumed"]:
        print(f"Attempt {each['attempt']} resumed from the checkpoint of step {each['step']}.")


def _print_fitted(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """A narrow terminal loses the last columns, since numbers that are folded cannot be read."""
    widths = [min(max(len(str(cell)) for cell in cells), _FOLDED_AT) + 2 for cells in zip(columns, *rows)]
    room = output.console().width + 2
    kept = max(3, sum(total <= room for total in accumulate(widths)))
    output.print_table(columns[:kept], (row[:kept] for row in rows))


def _print_machine(found: Record) -> None:
    rows = ((row["series"], *_figures(row), row["points"]) for row in found["series"])
    output.print_table(("series", "last", "min", "max", "samples"), rows)


def _starts(row: Record) -> str:
    starts = [f"{start['attempt']} from {start['step']}" for start in row["starts"]]
    return ", ".join(starts if len(starts) <= _MOST_STARTS else ["...", *starts[-_MOST_STARTS:]])


def _figures(row: Record) -> list[str]:
    figures = [float(row[name]) for name in ("last", "min", "max")]
    return [output.figure(round(each, 2) if row["title"].startswith(MACHINE) else each) for each in figures]


def _by_title(series: Sequence[Record]) -> Iterator[tuple[str, list[Record]]]:
    """A learning rate on the scale of a loss would be a flat line, so it gets a chart of its own."""
    titles: dict[str, list[list[Record]]] = {}
    for row in series:
        if row["points"] > 1:
            groups = titles.setdefault(row["title"], [])
            alike = (each for each in groups if len(each) < _MOST_LINES and _alike(each[0], row))
            if (group := next(alike, None)) is None:
                groups.append(group := [])
            group.append(row)
    return ((title, group) for title, groups in titles.items() for group in groups)


def _alike(one: Record, other: Record) -> bool:
    for figure in ("last", "min", "max"):
        small, large = sorted(abs(float(row[figure])) for row in (one, other))
        if 0 < large <= small * _ALIKE < math.inf:
            return True
    return float(one["max"]) == float(other["max"])


def _by_measure(series: Sequence[Record]) -> Iterator[tuple[str, list[Record]]]:
    """A chart for each thing measured, with a line for each node or GPU."""
    measures: dict[str, list[Record]] = {}
    for row in series:
        words = row["series"].rpartition("/")[2].split("_")
        measure = "".join(_WORDS.get(word, f" {word}") for word in words)
        title = ("GPU" * (row["title"] == f"{MACHINE}gpu") + measure).strip()
        measures.setdefault(title, []).append(row)
    for title, rows in measures.items():
        for start in range(0, len(rows), _MOST_LINES):
            yield title, rows[start : start + _MOST_LINES]


def _chart(
    reader: curves.Reader, found: Record, title: str, rows: Sequence[Record], look: chart.Look
) -> chart.Chart:
    starts = [start["step"] for row in found["series"] for start in row["starts"]]
    origin = min(starts, default=0) if reader.machine else 0
    lines, attempts = [], dict[int, int]()
    for pen, row in enumerate(rows):
        steps, values = reader.points(found["task_id"], row, look)
        label = row["series"].rpartition("/")[0] if reader.machine else row["series"]
        lines.append(chart.Line(label, [step - origin for step in steps], values, pen, _figures(row)[0]))
        for start in row["starts"][1:]:
            attempts[start["attempt"]] = min(start["step"] - origin, attempts.get(start["attempt"], 2**63))
    return chart.Chart(title, lines, list(attempts.items()), machine=reader.machine)
