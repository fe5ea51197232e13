"""A service's figures for Prometheus. Nothing is computed until a scrape asks."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from prometheus_client.core import GaugeMetricFamily, Metric

log = logging.getLogger(__name__)

T = TypeVar("T")
Source = Callable[[], Awaitable[Iterable[Metric]]]
"""What it returns may be a generator, which then runs in another thread."""

PATIENCE = 3
"""Seconds for a source, well within the 10 that Prometheus gives a scrape."""


class Metrics:
    def __init__(self, leading: Callable[[], bool]) -> None:
        self._leading = leading
        self._own: list[Source] = []
        self._shared: list[Source] = []

    def of_replica(self, source: Source) -> None:
        """Figures from this replica's memory."""
        self._own.append(source)

    def of_service(self, source: Source) -> None:
        """Figures from the database. Only the leader gives them, so that a sum over replicas is right."""
        self._shared.append(source)

    async def collect(self) -> list[Iterable[Metric]]:
        """A source that fails is left out: an old figure would pass for a true one."""
        sources = [*self._own, *(self._shared if self._leading() else ())]
        results = await asyncio.gather(*map(_read, sources))
        failures = gauge(
            "scrape_failures", "Groups of figures that this scrape could not read.", results.count(None)
        )
        return [*(each for each in results if each is not None), [failures]]


async def _read(source: Source) -> Iterable[Metric] | None:
    try:
        return await within(PATIENCE, source())
    except Exception as error:
        log.warning("a scrape lacks some figures: %r", error)
        return None


async def within(seconds: float, work: Awaitable[T]) -> T:
    """Does not wait for the cancelled work to end: asyncpg's would wait for a frozen server to confirm it."""
    task = asyncio.ensure_future(work)
    try:
        done, _ = await asyncio.wait([task], timeout=seconds)
    finally:
        task.cancel()
    if not done:
        raise TimeoutError
    return task.result()


def gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"crossdock_{name}", meaning, value)


def gauges(name: str, meaning: str, labels: Sequence[str], series: Mapping[Any, float]) -> Metric:
    """A key of `series` is a tuple of the labels' values, or the one label's value."""
    family = GaugeMetricFamily(f"crossdock_{name}", meaning, labels=labels)
    for key, value in series.items():
        family.add_metric(key if isinstance(key, tuple) else [key], value)
    return family
