"""Journeys that begin elsewhere than at a task."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter

from crossdock_chassis.dependencies import Db, Viewer, provided
from crossdock_proto.base import Traceparent
from crossdock_proto.routes import API
from crossdock_proto.traces import Journey
from crossdock_scheduler.store import journeys

router = APIRouter(prefix=API, tags=["tasks"])


@dataclass(frozen=True)
class TracingServer:
    trace_url: str | None

    def linked(self, journey: Journey) -> Journey:
        if not (self.trace_url and journey.trace_id):
            return journey
        return journey.model_copy(update={"url": self.trace_url.replace("{trace_id}", journey.trace_id)})


Tracing = Annotated[TracingServer, provided(TracingServer)]


@router.get("/journeys/{traceparent}")
async def get_journey(traceparent: Traceparent, caller: Viewer, db: Db, tracing: Tracing) -> Journey:
    """From the `traceparent` of a pipeline, a sweep or an endpoint. It has no spans if the team has no such one."""
    return tracing.linked(await journeys.under(db, caller.team, traceparent))
