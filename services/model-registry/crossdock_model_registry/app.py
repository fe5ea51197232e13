"""The wiring."""

from pathlib import Path

from starlette.types import ASGIApp, Receive, Scope, Send

from crossdock_chassis import web
from crossdock_chassis.bounds import BoundedBodies
from crossdock_chassis.service import Chassis, Service
from crossdock_model_registry import (
    checkpoint_routes,
    dataset_routes,
    file_routes,
    garbage_routes,
    handlers,
    model_routes,
    parts,
)
from crossdock_model_registry.files import Files
from crossdock_model_registry.garbage import GarbageCollector
from crossdock_model_registry.holds import Collector
from crossdock_model_registry.jobs import Jobs
from crossdock_model_registry.settings import RegistrySettings
from crossdock_model_registry.stores.directory import Stores
from crossdock_model_registry.uploads import Uploads
from crossdock_proto.datasets import MANIFEST_LIMIT


async def wire(chassis: Chassis, settings: RegistrySettings) -> None:
    stores, jobs = Stores(settings), Jobs()
    chassis.exits.push_async_callback(stores.close)
    chassis.exits.push_async_callback(jobs.close)
    files = Files(chassis.database, stores, jobs)
    uploads = Uploads(chassis.database, stores, files, jobs, settings.upload_expiry)
    garbage = GarbageCollector(chassis.database, stores, chassis.peers, settings.gc_grace)
    chassis.provide(stores, files, uploads, garbage)
    chassis.lead(uploads.sweep)
    chassis.lead(Collector(chassis.database, chassis.replicas, stores, settings.upload_expiry).run)
    chassis.consume("scheduler", *handlers.HANDLERS, rest=0.5)  # They only tidy up.
    chassis.wrap(_usual_limit_for_json)


def _usual_limit_for_json(app: ASGIApp) -> ASGIApp:
    """The service's large body limit is for bytes, which come by PUT and are streamed."""
    bounded, manifests = BoundedBodies(app, web.BODY_LIMIT), BoundedBodies(app, MANIFEST_LIMIT)

    async def choose(scope: Scope, receive: Receive, send: Send) -> None:
        for_json = manifests if scope["path"] == dataset_routes.router.prefix else bounded
        await (app if scope["method"] == "PUT" else for_json)(scope, receive, send)

    return choose


SERVICE = Service(
    "model-registry",
    RegistrySettings,
    wire,
    routers=[
        *model_routes.ROUTERS,
        *dataset_routes.ROUTERS,
        checkpoint_routes.router,
        garbage_routes.router,
        file_routes.router,
        file_routes.internal,
    ],
    migrations=Path(__file__).with_name("migrations"),
    body_limit=parts.LARGEST,
)
