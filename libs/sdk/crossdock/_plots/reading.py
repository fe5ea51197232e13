"""Reads a task's plots back, with ClearML's keys beside the API's."""

from __future__ import annotations

import base64
from collections import Counter
from typing import TYPE_CHECKING

from crossdock._plots import figures, tables
from crossdock.errors import Invalid

if TYPE_CHECKING:
    from crossdock._api import Api, Record

_PAGE = 500


def listed(api: Api, task_id: str, **filters: object) -> list[Record]:
    """By title, series and rising iteration."""
    found = api.pages("/tasks/{task_id}/plots", {**filters, "limit": _PAGE}, task_id=task_id)
    return sorted(found, key=lambda plot: (plot["title"], plot["series"], plot["iteration"], plot["kind"]))


def content(api: Api, task_id: str, plot_id: str) -> bytes:
    return api.request(
        "GET", "/tasks/{task_id}/plots/{plot_id}/content", task_id=task_id, plot_id=plot_id
    ).data


def reported_plots(api: Api, task_id: str, iterations: int) -> list[Record]:
    seen: Counter[tuple[str, str, str]] = Counter()
    latest = []
    for plot in reversed(listed(api, task_id, kind=["table", "figure"])):
        series = plot["kind"], plot["title"], plot["series"]
        seen[series] += 1
        if seen[series] <= _positive(iterations):
            latest.append(
                {**_with_clearmls_keys(api, plot), **drawn(plot, content(api, task_id, plot["id"]))}
            )
    return latest[::-1]


def debug_samples(api: Api, task_id: str, title: str, series: str, most: int | None) -> list[Record]:
    found = listed(api, task_id, kind=["image", "text", "media"], title=title, series=series)[::-1]
    return [_with_clearmls_keys(api, plot) for plot in found[: None if most is None else _positive(most)]]


def _positive(count: int) -> int:
    if not isinstance(count, int) or count < 1:
        raise Invalid(f"the number of iterations must be 1 or more, not {count!r}")
    return count


def _with_clearmls_keys(api: Api, plot: Record) -> Record:
    return {
        **plot,
        "task": plot["task_id"],
        "metric": plot["title"],
        "variant": plot["series"],
        "iter": plot["iteration"],
        "timestamp": plot["time"],
        "url": f"{api.credentials.url}/api/v1/tasks/{plot['task_id']}/plots/{plot['id']}/content",
    }


def drawn(plot: Record, file: bytes) -> Record:
    if plot["kind"] == "table":
        table = tables.decode(file)
        trace = {
            "type": "table",
            "header": {"values": table.columns},
            "cells": {"values": [*zip(*table.rows)]},
        }
        return {**table._asdict(), "plot_str": figures.of_plotly({"data": [trace], "layout": {}}).decode()}
    if plot["format"] == "json":
        return {"plot_str": file.decode(errors="replace")}
    trace = {
        "type": "image",
        "source": f"data:{plot['content_type']};base64,{base64.b64encode(file).decode()}",
    }
    layout = {axis: {"visible": False} for axis in ("xaxis", "yaxis")}
    return {"plot_str": figures.of_plotly({"data": [trace], "layout": layout}).decode()}
