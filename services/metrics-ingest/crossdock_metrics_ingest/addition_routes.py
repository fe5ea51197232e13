"""HTTP in: what a member adds to a task from outside its run, such as a later evaluation's score."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request

from crossdock._tracking.records import BATCH_TYPE
from crossdock_chassis.dependencies import AttemptStandings, Member, OtherServices, provided
from crossdock_chassis.problems import Conflict, Invalid
from crossdock_metrics_ingest.batch import read_batch
from crossdock_metrics_ingest.dependencies import TeamsTask
from crossdock_metrics_ingest.ingest import Delivery, Ingest, Label
from crossdock_proto.base import Id
from crossdock_proto.routes import API
from crossdock_proto.tasks import Task

router = APIRouter(prefix=API, tags=["metrics"])

_BODY = {"required": True, "content": {BATCH_TYPE: {"schema": {"type": "string", "format": "binary"}}}}


@router.post("/tasks/{task_id}/batches", status_code=204, openapi_extra={"requestBody": _BODY})
async def add_batch_to_task(
    request: Request,
    caller: Member,
    found: TeamsTask,
    peers: OtherServices,
    standings: AttemptStandings,
    ingest: Annotated[Ingest, provided(Ingest)],
    source: Annotated[Id, Query(description="Chosen by the sender, for its run of numbers.")],
    number: Annotated[int, Query(ge=1, lt=2**53, description="One not above the last is a repeat.")],
) -> None:
    """Add scalars, console and plots to the task's latest attempt, however long ago that ended."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != BATCH_TYPE:
        raise Invalid(f"a batch's Content-Type must be {BATCH_TYPE}")
    task = await peers.get("scheduler", f"{API}/tasks/{found.id}", Task, bearer=caller.bearer)
    if not task.attempts:
        raise Conflict(f"task {task.id[:8]} has never run, and reports belong to an attempt", "Run it first.")
    standing = await standings.of(task.attempts[-1].id)
    batch = await asyncio.to_thread(read_batch, await request.body(), standing.number)
    await ingest.store(Delivery(standing, Label(source, number, 0, 1, True), batch), small=False)
