"""The wiring."""

from pathlib import Path

from crossdock_chassis.service import Chassis, Service
from crossdock_chassis.settings import Settings
from crossdock_pipeline_controller import file_references, handlers
from crossdock_pipeline_controller.owner import Owners
from crossdock_pipeline_controller.pipelines import routes as pipeline_routes
from crossdock_pipeline_controller.pipelines.starting import Starter
from crossdock_pipeline_controller.reviews import Reviewer
from crossdock_pipeline_controller.sweeps import routes as sweep_routes
from crossdock_pipeline_controller.sweeps.steering import Steerer


async def wire(chassis: Chassis, settings: Settings) -> None:
    db, owners = chassis.database, Owners(chassis.peers, chassis.keys)
    chassis.provide(owners)
    chassis.consume_batches("scheduler", handlers.TASKS)
    chassis.consume_batches("serving-manager", handlers.ENDPOINTS)
    chassis.consume_batches("metrics-ingest", handlers.METRICS)
    reviews = {"pipeline": Starter(db, owners).review, "sweep": Steerer(db, owners).review}
    chassis.lead(Reviewer(db, chassis.replicas, reviews).run)


SERVICE = Service(
    "pipeline-controller",
    Settings,
    wire,
    routers=[pipeline_routes.router, sweep_routes.router, file_references.internal],
    migrations=Path(__file__).with_name("migrations"),
)
