"""Metering's settings and wiring."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from pydantic import Field

from crossdock_chassis.service import Chassis
from crossdock_chassis.settings import Settings
from crossdock_inference_router.calls import Call
from crossdock_inference_router.metering.meter import Meter
from crossdock_inference_router.metering.spool import Spool
from crossdock_proto.resources import Size
from crossdock_proto.routes import INTERNAL
from crossdock_proto.routing import Route
from crossdock_proto.traffic import TrafficBatch


class MeteringSettings(Settings):
    data_dir: Path | None = None
    """Where it keeps what it knows, so that it can start and serve while the other services are down."""
    traffic_spool_limit: Size = Field(32 * 2**20, ge=2**20)
    """Of the counts that wait for serving-manager, in memory and again on disk."""


async def wire(
    chassis: Chassis,
    settings: MeteringSettings,
    *,
    routes: Callable[[], Mapping[str, Route]],
    has_key: Callable[[str], bool],
    busy: Callable[[], Mapping[str, tuple[int, int]]],
) -> Meter:
    """`busy` gives the requests in flight and held, by endpoint id.

    Call this before the server starts, so that the spool closes after the last request has ended.
    """

    async def deliver(batch: TrafficBatch) -> None:
        await chassis.peers.call("serving-manager", "POST", f"{INTERNAL}/traffic", body=batch)

    meter = Meter(_tracing(chassis))
    folder = settings.data_dir / "traffic" if settings.data_dir else None
    spool = Spool(meter, deliver, folder, settings.traffic_spool_limit)
    chassis.exits.push_async_callback(spool.close)
    chassis.run(spool.keep)
    chassis.run(spool.send)
    if settings.prometheus_port:
        from crossdock_inference_router.metering.scraping import Scrapes

        scrapes = Scrapes(meter, spool.backlog, routes, has_key, busy)
        chassis.run(scrapes.prune)
        chassis.metrics.of_replica(scrapes.collect)
    return meter


def _tracing(chassis: Chassis) -> Callable[[Call], None] | None:
    if not chassis.telemetry.exporting:
        return None
    from crossdock_inference_router.metering.spans import trace

    return partial(trace, chassis.telemetry.tracer(chassis.name))
