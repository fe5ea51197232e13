"""The wiring."""

from functools import partial
from pathlib import Path

from crossdock_chassis.inbox import BatchHandler
from crossdock_chassis.keys import read_key
from crossdock_chassis.service import Chassis, Service
from crossdock_webhook_dispatcher import gauging, handlers, jobs, selecting
from crossdock_webhook_dispatcher.courier import Equipment
from crossdock_webhook_dispatcher.dialling import Dialler
from crossdock_webhook_dispatcher.routes import deliveries, feed, webhooks
from crossdock_webhook_dispatcher.settings import DispatcherSettings
from crossdock_webhook_dispatcher.vault import Vault


async def wire(chassis: Chassis, settings: DispatcherSettings) -> None:
    vault = Vault(read_key(settings.keys_dir, "webhooks.key").strip())
    dialler = Dialler(settings.webhook_networks)
    chassis.provide(vault, dialler)
    taking = BatchHandler(selecting.team_types(), handlers.take_events, rest=handlers.REST)
    for source in handlers.SOURCES:
        chassis.consume_batches(source, taking)
    equipment = Equipment(chassis.database, chassis.replicas, vault, dialler, settings)
    chassis.lead(partial(jobs.keep_couriers, equipment))
    chassis.lead(partial(jobs.prune, chassis.database))
    chassis.metrics.of_service(partial(gauging.of_service, chassis.database))


SERVICE = Service(
    "webhook-dispatcher",
    DispatcherSettings,
    wire,
    routers=[feed.router, webhooks.router, deliveries.router],
    migrations=Path(__file__).with_name("migrations"),
)
