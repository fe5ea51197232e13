"""Reads back what a task reported."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crossdock._api import Api, Record

SINGLE_VALUES_TITLE = "Summary"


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
