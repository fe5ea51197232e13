"""The wiring."""

from datetime import timedelta
from functools import partial
from pathlib import Path

from pydantic import Field

from crossdock_chassis.service import Chassis, Service
from crossdock_chassis.settings import Settings
from crossdock_metrics_ingest import (
    addition_routes,
    batch,
    console_routes,
    handlers,
    plot_routes,
    plots,
    retention,
    routes,
    scalar_routes,
    summaries,
)
from crossdock_metrics_ingest.gpu_use import GpuUse
from crossdock_metrics_ingest.ingest import Ingest
from crossdock_metrics_ingest.pacing import Pacer


class MetricsSettings(Settings):
    late_batch_seconds: float = Field(7 * 86400, ge=0, le=1e9)
    """How long after an attempt's end its batches are still taken."""
    console_bytes: int = Field(2**30, ge=2**16)
    """How much of a task's console is kept."""
    console_retention_days: float | None = Field(None, gt=0, le=100_000)
    """How long after a task's end its console is kept. Unset, for ever."""
    plot_bytes: int = Field(2**31, ge=2**16, le=2**60)
    """How much of a task's plots is kept."""
    batches_per_second: float = Field(200, ge=0.01, le=1e6)
    """For each replica. Beyond it, runners are asked to send fewer and larger batches."""
    summaries_per_second: float = Field(100, ge=0.01, le=1e6)
    """Beyond it, running tasks take turns."""


async def wire(chassis: Chassis, settings: MetricsSettings) -> None:
    late_window = timedelta(seconds=settings.late_batch_seconds)
    limits = settings.console_bytes, settings.plot_bytes
    chassis.provide(Ingest(chassis.database, chassis.standings, late_window, *limits))
    chassis.provide(gpus := GpuUse(), Pacer(settings.batches_per_second))
    chassis.metrics.of_replica(gpus.collect)
    chassis.consume("scheduler", *handlers.HANDLERS)
    chassis.lead(
        partial(summaries.keep_publishing, chassis.database, chassis.replicas, settings.summaries_per_second)
    )
    chassis.lead(partial(plots.keep_dropping_unfinished, chassis.database))
    if settings.console_retention_days:
        kept_for = timedelta(days=settings.console_retention_days)
        chassis.lead(partial(retention.keep_expiring, chassis.database, kept_for))


SERVICE = Service(
    "metrics-ingest",
    MetricsSettings,
    wire,
    [routes.router, addition_routes.router, console_routes.router, scalar_routes.router, plot_routes.router],
    Path(__file__).with_name("migrations"),
    body_limit=batch.MAX_BYTES,
)
