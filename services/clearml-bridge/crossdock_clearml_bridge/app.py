"""The wiring."""

from pathlib import Path

from crossdock_chassis.service import Chassis, Service
from crossdock_chassis.settings import Settings
from crossdock_clearml_bridge import routes
from crossdock_clearml_bridge.calls import Calls

CALLS: list[Calls] = []


async def wire(chassis: Chassis, settings: Settings) -> None:
    chassis.provide(routes.joined(CALLS))


SERVICE = Service(
    "clearml-bridge",
    Settings,
    wire,
    routers=[routes.router],
    migrations=Path(__file__).with_name("migrations"),
    body_limit=2**50,  # A model comes in one request. Calls have a limit of their own.
)
