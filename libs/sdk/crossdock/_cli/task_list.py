"""`crossdock task list` and `crossdock task columns`."""

from datetime import datetime, timezone
from itertools import islice
from typing import Annotated, Optional

import typer

from crossdock._api import Record, default_api
from crossdock._cli import output
from crossdock._columns import FIGURES, TIME_FIELDS, Column, read_column, read_condition, read_sort
from crossdock._task_query import Names
from crossdock._task_record import status_words

_USUAL = ("name", "project", "status", "queue", "user", "created_at")
_BESIDE_CHOSEN = ("name", "status")


def list_tasks(
    status: Annotated[Optional[list[str]], typer.Option(help="Any of these. Repeatable.")] = None,
    project: Optional[str] = None,
    queue: Optional[str] = None,
    user: Optional[str] = None,
    name: Annotated[Optional[str], typer.Option(help="Part of the name.")] = None,
    tag: Annotated[Optional[list[str]], typer.Option(help="All of these. Repeatable.")] = None,
    sort: Annotated[
        Optional[list[str]],
        typer.Option(
            metavar="COLUMN",
            help="A metric, parameter or field, such as min:loss/eval; -accuracy for highest first. Repeatable.",
        ),
    ] = None,
    where: Annotated[
        Optional[list[str]],
        typer.Option(
            metavar="CONDITION", help="Such as 'lr<1e-3', with = != < <= > >= or ~ (contains). Repeatable."
        ),
    ] = None,
    column: Annotated[
        Optional[list[str]], typer.Option("--column", metavar="COLUMN", help="Show this too. Repeatable.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many to show.")] = 30,
    as_json: output.JsonFlag = False,
) -> None:
    """List your team's tasks: newest first, or by any metric or parameter."""
    api = default_api()
    names = Names(api, project)
    sorts = [each._replace(column=names.find(each.column)) for each in map(read_sort, sort or ())]
    tests = [each._replace(column=names.find(each.column)) for each in map(read_condition, where or ())]
    chosen = [each.column for each in sorts] + [each.column for each in tests]
    chosen += [names.find(read_column(each)) for each in column or ()]
    query = {
        "status": status_words(status or ()),
        "project": project,
        "queue": queue,
        "user": user,
        "name": name,
        "tag": tag,
        "sort": list(map(str, sorts)),
        "where": list(map(str, tests)),
    }
    tasks = list(islice(api.pages("/tasks", {**query, "limit": min(limit, 200)}), limit))
    if as_json:
        return output.print_json(tasks)
    fields = _BESIDE_CHOSEN if any(each.kind for each in chosen) else _USUAL
    shown = list(dict.fromkeys([*(Column("", field) for field in fields), *chosen]))
    rows = ((task["id"][:8], *(_cell(task, each) for each in shown)) for task in tasks)
    return output.print_table(("id", *map(_heading, shown)), rows, "No task matches.")


def columns(project: Optional[str] = None, as_json: output.JsonFlag = False) -> None:
    """List the metrics and parameters that tasks can be sorted and filtered by."""
    found = list(default_api().pages("/tasks/columns", query={"project": project}))
    if as_json:
        return output.print_json(found)
    rows = ((each["column"], each["tasks"]) for each in found)
    return output.print_table(("column", "tasks"), rows, "No task has a metric or a parameter.")


def seconds_run(task: Record) -> Optional[float]:
    if task["started_at"] is None:
        return None
    end = output.moment(task["ended_at"]) if task["ended_at"] else datetime.now(timezone.utc)
    return max(0, (end - output.moment(task["started_at"])).total_seconds())


def parameters_of(task: Record) -> dict[str, Optional[str]]:
    return {
        f"{section}/{name}": each["value"]
        for section, parameters in task["parameters"].items()
        for name, each in parameters.items()
    }


def _heading(column: Column) -> output.Heading:
    if not column.kind:
        return column.name.removesuffix("_at").replace("_", " ")
    return output.text(column.name if column.kind in ("param", "metric") else f"{column.kind}:{column.name}")


def _cell(task: Record, column: Column) -> object:
    kind, name = column
    if kind == "param":
        return output.brief(str(parameters_of(task).get(name, "")))
    if kind:
        return _figure(task["metrics"], name, FIGURES[kind])
    if name == "duration":
        seconds = seconds_run(task)
        return None if seconds is None else output.duration(round(seconds))
    if name in TIME_FIELDS:
        return output.ago(task[name])
    if name == "status":
        return output.status(task[name])
    value = task["metrics"][name] if name == "last_iteration" else task[name]
    return output.brief(value) if isinstance(value, str) else value


def _figure(summary: Record, name: str, which: str) -> Optional[str]:
    figures = {
        f"{title}/{series}": each[which]
        for title, chart in summary["series"].items()
        for series, each in chart.items()
    } | summary["values"]
    return output.figure(figures[name]) if name in figures else None
