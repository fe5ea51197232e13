"""Reads back what a task reported."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crossdock._api import Api, Record

SINGLE_VALUES_TITLE = "Summary"
_FOLLOW_WAIT = 25


def reported_scalars(api: Api, task_id: str, max_samples: int = 0) -> dict[str, dict[str, Record]]:
    """`{title: {series: {"name", "x", "y"}}}`, whole or thinned to `max_samples` points a series."""
    charts: dict[str, dict[str, Record]] = {}
    query = {"max_samples": max_samples or None}
    while True:
        page = api.get("/tasks/{task_id}/scalars", task_id=task_id, query=query)
        for part in page["items"]:
            chart = charts.setdefault(part["title"], {})
            curve = chart.setdefault(part["series"], {"name": part["series"], "x": [], "y": []})
            curve["x"] += part["steps"]
            curve["y"] += map(float, part["values"])
        if page["next_cursor"] is None:
            return charts
        query["cursor"] = page["next_cursor"]


def attempt_starts(api: Api, task_id: str) -> dict[str, dict[str, dict[int, int]]]:
    """`{title: {series: {attempt: iteration}}}`: where each attempt begins in each curve."""
    charts: dict[str, dict[str, dict[int, int]]] = {}
    for row in api.get("/tasks/{task_id}/metrics", task_id=task_id)["series"]:
        starts = {start["attempt"]: start["step"] for start in row["starts"]}
        charts.setdefault(row["title"], {})[row["series"]] = starts
    return charts


def reported_single_values(api: Api, task_id: str) -> dict[str, float]:
    metrics = api.get("/tasks/{task_id}/metrics", task_id=task_id)
    return {name: float(value) for name, value in metrics["values"].items()}


def last_scalar_metrics(api: Api, task_id: str) -> dict[str, dict[str, dict[str, float]]]:
    """`{title: {series: {"last", "min", "max"}}}`, with single values under the title "Summary"."""
    metrics = api.get("/tasks/{task_id}/metrics", task_id=task_id)
    figures = ("last", "min", "max")
    charts: dict[str, dict[str, dict[str, float]]] = {}
    for name, value in metrics["values"].items():
        charts.setdefault(SINGLE_VALUES_TITLE, {})[name] = dict.fromkeys(figures, float(value))
    for row in metrics["series"]:
        charts.setdefault(row["title"], {})[row["series"]] = {name: float(row[name]) for name in figures}
    return charts


def console_lines(api: Api, task_id: str, follow: bool = False, tail: int | None = None) -> Iterator[Record]:
    """Each has `text`, `end`, `stream`, `attempt`, `node`, `time` and `number`.

    With `follow` it waits for more, through any outage once it has had an answer, until the task has ended.
    """
    query: dict[str, Any] = {"tail": tail}
    patience, stop_at = None, math.inf
    while True:
        page = api.get("/tasks/{task_id}/console", task_id=task_id, query=query, patience=patience)
        yield from page["lines"]
        if follow:
            if page["ended"] and page["after"] >= page["total"]:
                return
            patience = math.inf
        else:
            stop_at = min(stop_at, page["total"])  # Or a task that prints fast would never let it end.
            if page["after"] >= stop_at:
                return
        task_id, query = page["task_id"], {"after": page["after"], "wait": _FOLLOW_WAIT if follow else None}
