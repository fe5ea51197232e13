"""What a scrape takes from the router."""

import asyncio
from collections.abc import Callable, Iterable, Mapping

from prometheus_client.core import Metric

from crossdock_inference_router.metering.backlog import Backlog
from crossdock_inference_router.metering.exposition import Snapshot
from crossdock_inference_router.metering.meter import Meter
from crossdock_inference_router.metering.totals import Totals
from crossdock_proto.routing import Route

_PRUNING_PERIOD = 60


class Scrapes:
    def __init__(
        self,
        meter: Meter,
        backlog: Backlog,
        routes: Callable[[], Mapping[str, Route]],
        has_key: Callable[[str], bool],
        busy: Callable[[], Mapping[str, tuple[int, int]]],
    ) -> None:
        self._meter = meter
        self._backlog = backlog
        self._routes = routes
        self._busy = busy
        self._totals = Totals(routes, has_key)
        meter.sinks.append(self._totals.add)

    async def prune(self) -> None:
        """A scrape prunes too, but none need come."""
        while True:
            await asyncio.sleep(_PRUNING_PERIOD)
            self._totals.prune()

    async def collect(self) -> Iterable[Metric]:
        self._meter.drain()
        busy = self._busy()
        return Snapshot(
            tallies=self._totals.snapshot(),
            busy={(route.team, route.name): busy.get(route.id, (0, 0)) for route in self._routes().values()},
            statuses=dict(self._meter.statuses),
            spool_bytes=self._backlog.size,
            lost_requests=self._backlog.lost_requests,
        ).collect()
