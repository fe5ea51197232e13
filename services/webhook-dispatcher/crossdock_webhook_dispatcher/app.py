"""The wiring."""

from pathlib import Path

from crossdock_chassis.service import Chassis, Service
from crossdock_chassis.settings import Settings


async def wire(chassis: Chassis, settings: Settings) -> None:
    pass


SERVICE = Service("webhook-dispatcher", Settings, wire, migrations=Path(__file__).with_name("migrations"))
