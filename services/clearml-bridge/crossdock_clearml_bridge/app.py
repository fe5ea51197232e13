"""The wiring."""

import tempfile
from functools import partial
from pathlib import Path

from crossdock_chassis.keys import read_key
from crossdock_chassis.sealing import Sealer
from crossdock_chassis.service import Chassis, Service
from crossdock_chassis.settings import Settings
from crossdock_clearml_bridge import (
    attaching,
    file_routes,
    link_routes,
    model_lists,
    models,
    projects,
    queues,
    reporting,
    results,
    routes,
    statuses,
    task_lists,
    tasks,
)
from crossdock_clearml_bridge.calls import Calls
from crossdock_clearml_bridge.holds import Holds
from crossdock_clearml_bridge.local_runs import LocalRuns
from crossdock_proto.resources import Duration

CALLS: list[Calls] = [
    *(tasks.calls, task_lists.calls, statuses.calls, projects.calls, queues.calls),
    *(reporting.calls, results.calls, attaching.calls, model_lists.calls, models.calls),
]


class BridgeSettings(Settings):
    data_dir: Path | None = None
    """Holds each upload until it is stored. Default: the folder for temporary files."""
    clearml_hold: Duration = 5
    """For how long the end of a run on a user's own machine may still be taken back."""


async def wire(chassis: Chassis, settings: BridgeSettings) -> None:
    spool = file_routes.Spool(settings.data_dir or Path(tempfile.gettempdir()))
    spool.folder.mkdir(parents=True, exist_ok=True)
    sealer = Sealer(read_key(settings.keys_dir, f"{chassis.name}.key"))
    holds = Holds(chassis.database, chassis.peers, sealer, settings.clearml_hold)
    chassis.provide(routes.joined(CALLS), spool, holds, LocalRuns())
    chassis.lead(partial(holds.keep_passing_on, chassis.replicas))


SERVICE = Service(
    "clearml-bridge",
    BridgeSettings,
    wire,
    routers=[routes.router, file_routes.router, link_routes.router],
    migrations=Path(__file__).with_name("migrations"),
    body_limit=2**50,  # A model comes in one request. Calls have a limit of their own.
)
