"""The calls `events.*` that read back what a task reported."""

import asyncio
from collections import Counter
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from crossdock._plots.reading import drawn
from crossdock_clearml_bridge import reports
from crossdock_clearml_bridge.calls import Body, Call, Calls
from crossdock_clearml_bridge.envelope import Json, Unsupported
from crossdock_clearml_bridge.queries import Texts
from crossdock_clearml_bridge.task_reading import part
from crossdock_clearml_bridge.task_views import SINGLE_VALUES
from crossdock_proto.base import Page
from crossdock_proto.events import TaskState
from crossdock_proto.metrics import ConsolePage, Curve, Metrics
from crossdock_proto.plots import Plot

calls = Calls()

MOST_SAMPLES = 250_000
MOST_LINES = 100_000
MOST_PLOT_BYTES = 128 * 2**20


class Series(Body):
    metric: str
    variants: Texts


class OfTask(Body):
    task: str
    metrics: list[Series] | None = None
    model_events: bool | None = None

    def wants(self, title: str, series: str) -> bool:
        return not self.metrics or any(
            each.metric == title and (series in each.variants or not each.variants) for each in self.metrics
        )


class Histogram(OfTask):
    samples: int | None = Field(None, ge=0)
    key: Literal["iter", "timestamp", "iso_time"] | None = None


class Plots(OfTask):
    iters: int | None = Field(None, ge=1)
    scroll_id: str | None = None


class Events(OfTask):
    event_type: str | None = None
    batch_size: int | None = Field(None, ge=1)
    scroll_id: str | None = None
    order: Literal["asc", "desc"] | None = None
    navigate_earlier: bool | None = None
    from_timestamp: float | None = None


class Several(Body):
    tasks: Texts
    model_events: bool | None = None


@calls.on("events.scalar_metrics_iter_histogram")
async def get_curves(call: Call, body: Histogram) -> Json:
    path = await _path(call, body)
    wanted = {
        "max_samples": str(min(body.samples or 5000, MOST_SAMPLES)),
        "times": str(body.key not in (None, "iter")),
    }
    result: dict[str, dict[str, Json]] = {}
    async for curve in call.api.items(f"{path}/scalars", Page[Curve], wanted):
        if body.wants(curve.title, curve.series):
            blank = {"name": curve.series, "x": [], "y": []}
            points = result.setdefault(curve.title, {}).setdefault(curve.series, blank)
            places = curve.times or curve.steps
            points["x"] += map(_iso, places) if body.key == "iso_time" else places
            points["y"] += map(float, curve.values)
    return result


@calls.on("events.get_task_single_value_metrics")
async def get_single_values(call: Call, body: Several) -> Json:
    _require_tasks(body.model_events)
    found = []
    for task_id in body.tasks:
        named = (await part(call, task_id, "/metrics", Metrics)).values.items()
        values = [{"metric": SINGLE_VALUES, "variant": name, "value": float(value)} for name, value in named]
        found.append({"task": task_id, "values": values})
    return {"tasks": found}


@calls.on("events.get_task_log")
async def get_log(call: Call, body: Events) -> Json:
    """Each event is one line."""
    if body.from_timestamp is not None:
        raise Unsupported("Crossdock does not read a console from a time", "Ask for a larger batch_size.")
    path, most = await _path(call, body), min(body.batch_size or 500, MOST_LINES)
    backwards = body.navigate_earlier is not False
    page = await call.api.get(f"{path}/console", ConsolePage, {"tail" if backwards else "limit": most})
    lines, total = page.lines, page.total
    while len(lines) < most and page.after < min(total, page.total):
        page = await call.api.get(f"{path}/console", ConsolePage, {"after": page.after})
        lines += page.lines
    events = [
        {"type": reports.LOG, "task": body.task, "timestamp": line.time, "msg": line.text}
        | {"level": "error" if line.stream == "stderr" else "info"}
        for line in lines[:most]
    ]
    newest_first = body.order == "desc" if body.order else backwards
    return {"events": events[::-1] if newest_first else events, "returned": len(events), "total": total}


@calls.on("events.get_task_plots")
async def get_plots(call: Call, body: Plots) -> Json:
    """All in one answer."""
    plots = [] if body.scroll_id else await _plots(call, body, body.iters or 1)
    return {"plots": plots, "returned": len(plots), "total": len(plots), "scroll_id": "end"}


@calls.on("events.get_task_events")
async def get_events(call: Call, body: Events) -> Json:
    match body.event_type:
        case reports.SCALAR:
            return await _scalar_events(call, body)
        case reports.PLOT:
            events = [] if body.scroll_id else await _plots(call, body, 1)
        case reports.SAMPLE:
            # The client asks in order to delete their files, and those go with the task.
            await _path(call, body)
            events = []
        case _:
            raise Unsupported(
                f'give the event_type "{reports.SCALAR}" or "plot", or call events.get_task_log'
            )
    return {"events": events, "returned": len(events), "total": len(events), "scroll_id": "end"}


async def _scalar_events(call: Call, body: Events) -> Json:
    """By series and step. A batch is as many of the API's pages as it takes to reach `batch_size`."""
    path, cursor = await _path(call, body), body.scroll_id
    events: list[Json] = []
    while cursor != "end" and len(events) < min(body.batch_size or 500, MOST_SAMPLES):
        wanted = {"times": "true"} | ({"cursor": cursor} if cursor else {})
        page = await call.api.get(f"{path}/scalars", Page[Curve], wanted)
        events += await asyncio.to_thread(_points, body, page.items)
        cursor = page.next_cursor or "end"
    series = (await call.api.get(f"{path}/metrics", Metrics)).series
    total = sum(each.points for each in series if body.wants(each.title, each.series))
    return {"events": events, "returned": len(events), "total": total, "scroll_id": cursor}


def _points(body: Events, curves: list[Curve]) -> list[Json]:
    return [
        {"type": reports.SCALAR, "task": body.task, "metric": curve.title, "variant": curve.series}
        | {"iter": step, "value": float(value), "timestamp": time}
        for curve in curves
        if body.wants(curve.title, curve.series)
        for step, value, time in zip(curve.steps, curve.values, curve.times or [], strict=True)
    ]


async def _plots(call: Call, body: OfTask, iterations: int) -> list[Json]:
    path, wanted = await _path(call, body), {"kind": ["figure", "table"], "limit": "500"}
    listed = [each async for each in call.api.items(f"{path}/plots", Page[Plot], wanted)]
    seen: Counter[tuple[str, str]] = Counter()
    chosen = []
    for plot in sorted(listed, key=lambda plot: (plot.title, plot.series, -plot.iteration)):
        seen[plot.title, plot.series] += 1
        if seen[plot.title, plot.series] <= iterations and body.wants(plot.title, plot.series):
            chosen.append(plot)
    if sum(plot.size for plot in chosen) > MOST_PLOT_BYTES:
        raise Unsupported(f"those plots are over {MOST_PLOT_BYTES // 2**20} MiB", "Ask for fewer iterations.")
    events = []
    for plot in chosen:
        content = await call.api.send("GET", f"{path}/plots/{plot.id}/content")
        events.append(
            {"type": reports.PLOT, "task": body.task, "metric": plot.title, "variant": plot.series}
            | {"iter": plot.iteration, "timestamp": plot.time}
            | {"plot_str": (await asyncio.to_thread(drawn, dict(plot), content))["plot_str"]}
        )
    return events


async def _path(call: Call, body: OfTask) -> str:
    _require_tasks(body.model_events)
    return f"/tasks/{(await part(call, body.task, '/state', TaskState)).id}"


def _require_tasks(model_events: bool | None) -> None:
    if model_events:
        raise Unsupported(
            "Crossdock keeps reports on tasks, not on models", "Read those of the model's task."
        )


def _iso(milliseconds: int) -> str:
    moment = datetime.fromtimestamp(milliseconds / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
