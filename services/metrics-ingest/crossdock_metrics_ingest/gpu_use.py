"""The runners' samples of their GPUs, for Prometheus. They are counted as they pass, so replicas add up."""

import time
from collections.abc import Iterable

from prometheus_client import Histogram
from prometheus_client.core import Metric

from crossdock._tracking.records import MACHINE
from crossdock_metrics_ingest.batch import Batch

_TITLE = f"{MACHINE}gpu"
_BOUNDS = (0.05, 0.25, 0.5, 0.75, 0.9)
_NEWEST = 3
_OLDEST = 600
"""Seconds. A spool that is shipped after an outage, or from an offline run, says nothing of the present."""


class GpuUse:
    def __init__(self) -> None:
        self._by_series = {
            "use_percent": _histogram("use", "Samples of the share of time in which a GPU worked."),
            "memory_percent": _histogram("memory", "Samples of the share of a GPU's memory in use."),
        }

    def note(self, team: str, batch: Batch) -> None:
        for (title, name), points in batch.scalars.items():
            if title == _TITLE and (histogram := self._by_series.get(name.rpartition("/")[2])):
                for second, percent in zip(points.steps[-_NEWEST:], points.values[-_NEWEST:], strict=True):
                    if second > time.time() - _OLDEST and 0 <= percent <= 100:
                        histogram.labels(team).observe(percent / 100)

    async def collect(self) -> Iterable[Metric]:
        return [family for histogram in self._by_series.values() for family in histogram.collect()]


def _histogram(what: str, meaning: str) -> Histogram:
    return Histogram(f"crossdock_gpu_{what}_ratio", meaning, ["team"], buckets=_BOUNDS, registry=None)
