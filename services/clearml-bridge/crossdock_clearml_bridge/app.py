"""The wiring."""

import tempfile
from pathlib import Path

from crossdock_chassis.service import Chassis, Service
from crossdock_chassis.settings import Settings
from crossdock_clearml_bridge import (
    artifacts,
    file_routes,
    link_routes,
    model_links,
    model_lists,
    models,
    routes,
)
from crossdock_clearml_bridge.calls import Calls

CALLS: list[Calls] = [artifacts.calls, model_links.calls, model_lists.calls, models.calls]


class BridgeSettings(Settings):
    data_dir: Path | None = None
    """Holds each upload until it is stored. Default: the folder for temporary files."""


async def wire(chassis: Chassis, settings: BridgeSettings) -> None:
    spool = file_routes.Spool(settings.data_dir or Path(tempfile.gettempdir()))
    spool.folder.mkdir(parents=True, exist_ok=True)
    chassis.provide(routes.joined(CALLS), spool)


SERVICE = Service(
    "clearml-bridge",
    BridgeSettings,
    wire,
    routers=[routes.router, file_routes.router, link_routes.router],
    migrations=Path(__file__).with_name("migrations"),
    body_limit=2**50,  # A model comes in one request. Calls have a limit of their own.
)
