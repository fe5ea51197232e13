"""The wiring."""

from pathlib import Path

from crossdock_chassis.service import Chassis, Service
from crossdock_chassis.settings import Settings
from crossdock_serving_manager import (
    catalogue_routes,
    keys,
    peer_routes,
    replica_routes,
    route_listing,
    routes,
    traffic,
)
from crossdock_serving_manager.encrypting import Encrypting
from crossdock_serving_manager.follower import Follower, registry_handlers
from crossdock_serving_manager.handlers import scheduler_handlers
from crossdock_serving_manager.keeper import Keeper
from crossdock_serving_manager.scaler import Scaler


class ManagerSettings(Settings):
    router_url: str
    """The inference router's address as its callers reach it."""
    replica_tls: bool | None = None
    """Whether routers reach new replicas over TLS. Default: if their own address is HTTPS."""


async def wire(chassis: Chassis, settings: ManagerSettings) -> None:
    keeper = Keeper(chassis.database, chassis.replicas, chassis.peers, settings.router_url)
    by_default = settings.router_url.lower().startswith("https:")
    chassis.provide(keeper, Encrypting(by_default if settings.replica_tls is None else settings.replica_tls))
    chassis.consume("scheduler", *scheduler_handlers(keeper))
    chassis.consume("model-registry", *registry_handlers())
    chassis.lead(keeper.review)
    chassis.lead(Scaler(chassis.database, chassis.replicas, keeper).run)
    chassis.lead(Follower(chassis.database, chassis.replicas, chassis.peers, keeper).run)
    keys.wire(chassis, settings)
    chassis.provide(route_listing.Routes(chassis))
    traffic.wire(chassis)


SERVICE = Service(
    "serving-manager",
    ManagerSettings,
    wire,
    routers=[
        *traffic.ROUTERS,
        catalogue_routes.public,
        routes.public,
        replica_routes.public,
        peer_routes.internal,
        keys.router,
        route_listing.router,
    ],
    migrations=Path(__file__).with_name("migrations"),
)
