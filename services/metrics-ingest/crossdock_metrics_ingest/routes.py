"""HTTP in: batches."""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from crossdock._tracking.records import BATCH_TYPE, PAUSE_HEADER
from crossdock_chassis.dependencies import Runner, provided
from crossdock_chassis.problems import Invalid
from crossdock_metrics_ingest.batch import read_batch
from crossdock_metrics_ingest.gpu_use import GpuUse
from crossdock_metrics_ingest.ingest import Delivery, Ingest, Label
from crossdock_metrics_ingest.pacing import Pacer
from crossdock_proto.base import Id
from crossdock_proto.routes import API

router = APIRouter(prefix=API, tags=["metrics"])

_BIG = 2**53
_SMALL_BATCH = 4096
"""Worth neither a thread nor a transaction of its own."""
_BATCH_BODY = {"required": True, "content": {BATCH_TYPE: {"schema": {"type": "string", "format": "binary"}}}}
_PAUSE = {
    "description": "Seconds to gather before the next batch, unless this one was full or that is the last.",
    "schema": {"type": "number"},
}


@router.post(
    "/attempts/{attempt_id}/batches",
    status_code=204,
    responses={204: {"headers": {PAUSE_HEADER: _PAUSE}}},
    openapi_extra={"requestBody": _BATCH_BODY},
)
async def add_batch(
    attempt_id: str,
    request: Request,
    _: Runner,
    ingest: Annotated[Ingest, provided(Ingest)],
    gpus: Annotated[GpuUse, provided(GpuUse)],
    pacer: Annotated[Pacer, provided(Pacer)],
    source: Annotated[Id, Query(description="Chosen by the shipper, for its run of numbers.")],
    number: Annotated[int, Query(ge=0, lt=_BIG, description="From 1. One not above the last is a repeat.")],
    node: Annotated[int, Query(ge=0, lt=2**31, description="The node's rank in its attempt.")] = 0,
    nodes: Annotated[int, Query(ge=1, lt=2**31, description="How many nodes the attempt has.")] = 1,
    last: Annotated[bool, Query(description="The source has no more to send.")] = False,
) -> Response:
    """Store scalars, console and plots. The answer comes once they are committed, and a repeat changes nothing."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != BATCH_TYPE:
        raise Invalid(f"a batch's Content-Type must be {BATCH_TYPE}")
    standing, body = await ingest.admit(attempt_id), await request.body()
    if small := len(body) <= _SMALL_BATCH:
        batch = read_batch(body, standing.number)
    else:
        batch = await asyncio.to_thread(read_batch, body, standing.number)
    parent, began = standing.traceparent if last else None, time.monotonic()
    with ingest.database.telemetry.span("last batch", parent, "metrics-ingest", standing.team):
        await ingest.store(Delivery(standing, Label(source, number, node, nodes, last), batch), small=small)
    gpus.note(standing.team, batch)
    now = time.monotonic()
    pause = 0 if last else pacer.pause(attempt_id, now, now - began)
    return Response(status_code=204, headers={PAUSE_HEADER: f"{pause:.2f}"})
