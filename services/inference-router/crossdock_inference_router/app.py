"""The wiring."""

from crossdock_chassis.service import Chassis, Service
from crossdock_inference_router import access, metering
from crossdock_inference_router.directory import Directory
from crossdock_inference_router.forwarding import Forwarder
from crossdock_inference_router.health import Checker
from crossdock_inference_router.holding import Holder
from crossdock_inference_router.load import Reporter
from crossdock_inference_router.mirror import Mirror, mirror_routes
from crossdock_inference_router.pool import Pool
from crossdock_inference_router.routes import Front
from crossdock_inference_router.server import Server
from crossdock_inference_router.settings import RouterSettings
from crossdock_inference_router.uploads import Uploads
from crossdock_proto.routing import Route


async def wire(chassis: Chassis, settings: RouterSettings) -> None:
    routes = mirror_routes(chassis, settings.data_dir)
    callers = access.wire(chassis, settings.data_dir)
    meter = await metering.wire(
        chassis, settings, routes=lambda: routes.items, has_key=callers.has_key, busy=lambda: pool.busy()
    )
    pool = wire_data_path(chassis, settings, routes, callers, meter)


def wire_data_path(
    chassis: Chassis,
    settings: RouterSettings,
    routes: Mirror[Route],
    callers: access.Access,
    meter: metering.Meter,
) -> Pool:
    pool = Pool(routes)
    uploads = Uploads(settings)
    reporter = Reporter(pool, chassis.peers)
    holder = Holder(routes, pool, reporter, settings)
    forwarder = Forwarder(pool, holder, uploads, settings.silence_limit)
    front = Front(callers, Directory(routes, pool), uploads, forwarder, reporter, meter.record)
    chassis.run(Checker(pool, chassis.peers, chassis.telemetry).run)
    chassis.run(reporter.run)
    chassis.serve(Server(front, pool, holder, settings, meter.answered).serving())
    return pool


SERVICE = Service("inference-router", RouterSettings, wire, own_server=True)
