"""Journeys that begin elsewhere than at a task."""

from fastapi import APIRouter

from crossdock_chassis.dependencies import Db, Viewer
from crossdock_proto.base import Traceparent
from crossdock_proto.routes import API
from crossdock_proto.traces import Journey
from crossdock_scheduler.store import journeys

router = APIRouter(prefix=API, tags=["tasks"])


@router.get("/journeys/{traceparent}")
async def get_journey(traceparent: Traceparent, caller: Viewer, db: Db) -> Journey:
    """From the `traceparent` of a pipeline, a sweep or an endpoint. It has no spans if the team has no such one."""
    return await journeys.under(db, caller.team, traceparent)
