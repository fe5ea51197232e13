"""HTTP in: batches and the console."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request

from crossdock._tracking.records import BATCH_TYPE
from crossdock_chassis.dependencies import Db, OtherServices, OwnReplicas, Runner, Viewer, provided
from crossdock_chassis.problems import Invalid
from crossdock_metrics_ingest import console
from crossdock_metrics_ingest.batch import read_batch
from crossdock_metrics_ingest.dependencies import TeamsTask, teams_task
from crossdock_metrics_ingest.ingest import Ingest, Label
from crossdock_proto.base import Id
from crossdock_proto.metrics import ConsolePage
from crossdock_proto.routes import API

router = APIRouter(prefix=API, tags=["metrics"])

_BIG = 2**53
_SMALL_BATCH = 1024
"""Not worth a thread."""
_BATCH_BODY = {"required": True, "content": {BATCH_TYPE: {"schema": {"type": "string", "format": "binary"}}}}


@router.post("/attempts/{attempt_id}/batches", status_code=204, openapi_extra={"requestBody": _BATCH_BODY})
async def add_batch(
    attempt_id: str,
    request: Request,
    _: Runner,
    ingest: Annotated[Ingest, provided(Ingest)],
    source: Annotated[Id, Query(description="Chosen by the shipper, for its run of numbers.")],
    number: Annotated[int, Query(ge=0, lt=_BIG, description="From 1. One not above the last is a repeat.")],
    node: Annotated[int, Query(ge=0, lt=2**31, description="The node's rank in its attempt.")] = 0,
    last: Annotated[bool, Query(description="The source has no more to send.")] = False,
) -> None:
    """Store scalars, console and plots. The answer comes once they are committed, and a repeat changes nothing."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != BATCH_TYPE:
        raise Invalid(f"a batch's Content-Type must be {BATCH_TYPE}")
    standing, body = await ingest.admit(attempt_id), await request.body()
    if len(body) <= _SMALL_BATCH:
        batch = read_batch(body, standing.number)
    else:
        batch = await asyncio.to_thread(read_batch, body, standing.number)
    await ingest.store(standing, Label(source, number, node, last), batch)


@router.get("/tasks/{task_id}/console")
async def read_console(
    task: TeamsTask,
    caller: Viewer,
    db: Db,
    peers: OtherServices,
    replicas: OwnReplicas,
    after: Annotated[int, Query(ge=0, lt=_BIG, description="Give lines with a higher number.")] = 0,
    tail: Annotated[int | None, Query(ge=0, lt=_BIG, description="Start this many from the end.")] = None,
    attempt: Annotated[int | None, Query(ge=1, lt=2**31, description="Only this attempt's lines.")] = None,
    wait: Annotated[float, Query(ge=0, le=50, description="Seconds to wait for a line or the end.")] = 0,
) -> ConsolePage:
    """A page of the console. To follow, ask again with `after` until `ended` and `after` has reached `total`."""
    with replicas.watch(console.watch_key(task.id)) as news:
        found = await console.read(db, task.team, task.id, after, tail, attempt)
        if wait and not (found.lines or task.status.ended):
            task = await teams_task(task.id, caller, peers)  # It may have ended before the watch began.
            if not task.status.ended:
                await news.wait(wait)
            found = await console.read(db, task.team, task.id, found.after, None, attempt)
    return ConsolePage(
        task_id=task.id, lines=found.lines, after=found.after, total=found.total, ended=task.status.ended
    )
