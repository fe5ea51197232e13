"""The scheduler's wiring."""

from functools import partial
from pathlib import Path

from pydantic import Json, field_validator

from crossdock_chassis.service import Chassis, Service
from crossdock_chassis.settings import Settings
from crossdock_proto.clusters import HostCluster
from crossdock_scheduler import deadlines, gauging, handlers, leaving
from crossdock_scheduler.explaining import Explainer
from crossdock_scheduler.intake import Intake
from crossdock_scheduler.placing import Placer
from crossdock_scheduler.reports import Reports
from crossdock_scheduler.routes import attempts, journeys, launchers, references, setup, tasks, usage
from crossdock_scheduler.store import booking, cells
from crossdock_scheduler.store.attempts import standing
from crossdock_scheduler.store.setups import Setups
from crossdock_scheduler.store.snapshots import Snapshots
from crossdock_scheduler.submitting import Vetting


class SchedulerSettings(Settings):
    local_cluster: Json[HostCluster] | None = None
    """Set by `crossdock up`: its own machine, which gets a queue and a team in every set-up."""
    trace_url: str | None = None
    """The address of a trace's page on the tracing server, with `{trace_id}` for its id."""

    @field_validator("trace_url")
    @classmethod
    def _of_a_trace(cls, url: str) -> str:
        if not url.startswith(("http://", "https://")) or "{trace_id}" not in url:
            raise ValueError("write it like https://jaeger.example.org/trace/{trace_id}")
        return url


async def wire(chassis: Chassis, settings: SchedulerSettings) -> None:
    db, setups = chassis.database, Setups(settings.local_cluster)
    vetting, snapshots = Vetting(db, setups, chassis.peers), Snapshots()
    chassis.provide(setups, vetting, snapshots, Intake(db), Explainer(db, setups, snapshots))
    chassis.provide(journeys.TracingServer(settings.trace_url))
    chassis.metrics.of_replica(gauging.of_replica)
    chassis.metrics.of_service(partial(gauging.of_service, db, setups))
    chassis.standings.answer_with(partial(standing, db))
    chassis.provide(Reports(db, chassis.peers, chassis.keys))
    chassis.consume(
        "serving-manager", handlers.enqueue_command(vetting), handlers.ABORT_COMMAND, handlers.SPANS
    )
    chassis.consume(
        "pipeline-controller",
        handlers.enqueue_draft_command(vetting),
        handlers.ABORT_COMMAND,
        handlers.PAUSE_COMMAND,
        handlers.RESUME_COMMAND,
        handlers.SPANS,
    )
    chassis.consume("model-registry", *handlers.MODELS, handlers.SPANS)
    chassis.consume("metrics-ingest", handlers.METRICS)
    chassis.lead(lambda: Placer(db, setups, snapshots).run(chassis.replicas))
    chassis.lead(partial(cells.keep, db))
    chassis.lead(partial(deadlines.keep, db))
    chassis.lead(partial(booking.keep, db))
    chassis.lead(partial(leaving.follow_drains, db, setups, chassis.replicas))


SERVICE = Service(
    name="scheduler",
    settings=SchedulerSettings,
    wire=wire,
    routers=(
        tasks.router,
        tasks.internal,
        attempts.router,
        attempts.internal,
        setup.router,
        setup.internal,
        launchers.router,
        usage.router,
        journeys.router,
        references.internal,
    ),
    migrations=Path(__file__).with_name("migrations"),
)
