"""`crossdock task compare`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Optional

import typer
from rich.table import Table
from rich.text import Text

from crossdock._api import Record, default_api
from crossdock._cli import chart, curves, output
from crossdock._cli.task_list import parameters_of, seconds_run
from crossdock.errors import Invalid

ByTask = dict[str, Any]
"""A value for the id of each task that has one."""

_LONGEST_VALUE = 200
_NAME_WIDTH, _RUN_WIDTH = 16, 12
"""The least that can be read. Runs that do not fit go into a further table."""


def compare(
    tasks: Annotated[list[str], typer.Argument(metavar="TASK TASK...", help="Ids, or the starts of them.")],
    everything: Annotated[
        bool, typer.Option("--all", help="Show the parameters that are the same too.")
    ] = False,
    metric: Annotated[
        Optional[list[str]],
        typer.Option(metavar="NAME", help="Only this title, series, title/series or 'eval*'. Repeatable."),
    ] = None,
    log: curves.LogFlag = False,
    smooth: curves.SmoothFlag = False,
    from_step: curves.FromStep = None,
    to_step: curves.ToStep = None,
    draw: curves.CurvesFlag = True,
    as_json: output.JsonFlag = False,
) -> None:
    """Set runs side by side: how their parameters differ, their last metrics, and their curves."""
    if not 2 <= len(tasks) <= len(chart.LETTERS):
        raise Invalid(
            f"compare takes from 2 to {len(chart.LETTERS)} tasks, not {len(tasks)}",
            "`crossdock task list --sort` ranks any number." if len(tasks) > 1 else None,
        )
    curves.check_steps(from_step, to_step)
    api = default_api()
    runs = [api.get("/tasks/{task_id}", task_id=task) for task in tasks]
    if len({run["id"] for run in runs}) < len(runs):
        raise Invalid("a task is given twice")
    reported = {run["id"]: api.get("/tasks/{task_id}/metrics", task_id=run["id"]) for run in runs}
    series = _by_name({id_: _series_of(each) for id_, each in reported.items()})
    values = _by_name({id_: each["values"] for id_, each in reported.items()})
    kept = curves.chosen([*series, *values], metric or ())
    series, values = ({name: each[name] for name in each if name in kept} for each in (series, values))
    parameters = _by_name({run["id"]: parameters_of(run) for run in runs})
    shown = {name: each for name, each in sorted(parameters.items()) if everything or _differ(each, runs)}
    report = {
        "tasks": list(map(_facts, runs)),
        "parameters": shown,
        "series": {name: {id_: _figures(row) for id_, row in each.items()} for name, each in series.items()},
        "values": values,
    }
    if as_json:
        return output.print_json(report)
    abreast = max(1, (output.console().width - _NAME_WIDTH) // _RUN_WIDTH)
    for first in range(0, len(runs), abreast):
        print(end="\n" * bool(first))
        _print_table(report, slice(first, first + abreast), hidden=len(parameters) - len(shown))
    long = [name for name, each in series.items() if draw and any(row["points"] > 1 for row in each.values())]
    drawn = long if metric else long[: curves.MOST_CHARTS]
    look, reader = curves.look_for(len(drawn), log, smooth), curves.Reader(api, from_step, to_step)
    charts = [chart.Chart(name, _lines(reader, runs, series[name], look)) for name in drawn]
    return curves.print_charts(charts, look, len(long) - len(drawn), "Name them with --metric.")


def _series_of(metrics: Record) -> Record:
    return {curves.full_name(row): row for row in metrics["series"]}


def _by_name(by_task: Mapping[str, Record]) -> dict[str, ByTask]:
    turned: dict[str, ByTask] = {}
    for task_id, named in by_task.items():
        for name, value in named.items():
            turned.setdefault(name, {})[task_id] = value
    return turned


def _differ(values: ByTask, runs: Sequence[Record]) -> bool:
    return len(values) < len(runs) or len(set(values.values())) > 1


def _figures(row: Record) -> Record:
    return {name: row[name] for name in ("last", "min", "max", "step")}


def _facts(run: Record) -> Record:
    return {
        **{name: run[name] for name in ("id", "name", "project", "status", "queue")},
        "duration": seconds_run(run),
        "commit": run["code"]["commit"],
        "uncommitted_changes": bool(run["code"]["diff"]),
    }


def _print_table(report: Record, part: slice, hidden: int) -> None:
    runs = report["tasks"][part]
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column(overflow="fold")
    for pen, run in enumerate(runs, part.start):
        table.add_column(Text(f"{chart.LETTERS[pen]} {run['id'][:8]}", chart.COLOURS[pen]), overflow="fold")
    for name, cells in _by_name({run["id"]: _fact_cells(run) for run in runs}).items():
        if any(cells.values()):
            table.add_row(name, *(output.text(cell or "-") for cell in cells.values()))

    def add(rows: Mapping[str, ByTask], write: Callable[[Any], str]) -> None:
        for name, each in rows.items():
            cells = (write(each[run["id"]]) if run["id"] in each else Text("-", "dim") for run in runs)
            table.add_row(output.text(name), *map(output.text, cells))

    def begin(heading: str) -> None:
        table.add_row()
        table.add_row(Text(heading, "bold"))

    if report["parameters"] or hidden:
        begin("PARAMETERS")
        add(report["parameters"], lambda value: output.brief(str(value), _LONGEST_VALUE) or '""')
    if hidden:
        table.add_row(Text(f"{hidden} the same (--all)", "dim"))
    if report["series"] or report["values"]:
        begin("LAST METRICS")
        add(report["series"], lambda figures: output.figure(figures["last"]))
        add(report["values"], output.figure)
    output.console().print(table)


def _fact_cells(run: Record) -> Record:
    return {
        "name": output.brief(run["name"]),
        "status": output.status(run["status"]),
        "duration": None if run["duration"] is None else output.duration(round(run["duration"])),
        "queue": run["queue"],
        "commit": run["commit"] and run["commit"][:10] + " with changes" * run["uncommitted_changes"],
    }


def _lines(reader: curves.Reader, runs: Sequence[Record], rows: ByTask, look: chart.Look) -> list[chart.Line]:
    """Runs that share a name are told apart by their ids."""
    names = [output.brief(run["name"], 24) for run in runs]
    labels = names if len(set(names)) == len(names) else [run["id"][:8] for run in runs]
    return [
        chart.Line(label, *reader.points(run["id"], row, look), pen, output.figure(row["last"]))
        for pen, (run, label) in enumerate(zip(runs, labels))
        if (row := rows.get(run["id"]))
    ]
