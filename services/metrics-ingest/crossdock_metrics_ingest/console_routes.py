"""HTTP in: reading, searching and downloading the console."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Query
from fastapi.responses import StreamingResponse

from crossdock._tracking.console_text import Rendering
from crossdock_chassis.dependencies import Db, OtherServices, OwnReplicas, Viewer
from crossdock_metrics_ingest import console, console_pages, downloads
from crossdock_metrics_ingest.console_pages import Selection
from crossdock_metrics_ingest.dependencies import TeamsTask, teams_task
from crossdock_proto.metrics import ConsolePage, Stream
from crossdock_proto.routes import API

router = APIRouter(prefix=API, tags=["metrics"])

_BIG = 2**53


async def _selection(
    task: TeamsTask,
    attempt: Annotated[int | None, Query(ge=1, lt=2**31, description="Only this attempt's lines.")] = None,
    node: Annotated[
        int | None, Query(ge=0, lt=2**31, description="Only the lines of the node of this rank.")
    ] = None,
    stream: Annotated[Stream | None, Query(description="Only this stream's lines.")] = None,
    search: Annotated[
        str | None, Query(min_length=1, max_length=500, description="Only lines that hold this plain text.")
    ] = None,
    ignore_case: Annotated[bool, Query(description="Search in any letter case.")] = False,
    before: Annotated[int | None, Query(ge=1, lt=_BIG, description="Only lines with a lower number.")] = None,
) -> Selection:
    return Selection(task.team, task.id, attempt, node, stream, search, ignore_case, before)


Wanted = Annotated[Selection, Depends(_selection)]
Tail = Annotated[
    int | None,
    Query(
        ge=0,
        lt=_BIG,
        description="Start this many from the end, or from `before`. A search looks only at those.",
    ),
]


@router.get("/tasks/{task_id}/console")
async def read_console(
    task: TeamsTask,
    wanted: Wanted,
    caller: Viewer,
    db: Db,
    peers: OtherServices,
    replicas: OwnReplicas,
    after: Annotated[int, Query(ge=0, lt=_BIG, description="Look at lines with a higher number.")] = 0,
    tail: Tail = None,
    limit: Annotated[
        int | None, Query(ge=1, lt=_BIG, description="End the page once it has this many entries.")
    ] = None,
    wait: Annotated[float, Query(ge=0, le=50, description="Seconds to wait for a line or the end.")] = 0,
) -> ConsolePage:
    """A page of the console, which may be empty.

    Ask again with `after` until that has reached `total`, or the line before `before`.
    To follow, go on until `ended` too.
    """
    with replicas.watch(console.watch_key(task.id)) as news:
        found = await console_pages.read(db, wanted, after, tail, limit)
        may_come = not task.status.ended and (wanted.before is None or found.total < wanted.before - 1)
        if wait and may_come and not (found.lines or found.after < found.total):
            task = await teams_task(task.id, caller, peers)  # It may have ended before the watch began.
            if not task.status.ended:
                await news.wait(wait)
            found = await console_pages.read(db, wanted, found.after, limit=limit)
    return ConsolePage(task_id=task.id, ended=task.status.ended, **found._asdict())


@router.get(
    "/tasks/{task_id}/console.txt",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
async def download_console(wanted: Wanted, db: Db, tail: Tail = None) -> StreamingResponse:
    """The console so far as one text, with its lines joined and without control codes."""
    first = await console_pages.read(db, wanted, 0, tail)

    async def text() -> AsyncIterator[str]:
        rendering, found = Rendering(), first
        yield "".join(map(rendering.take, found.lines))
        while found.after < console_pages.last_wanted(wanted, min(first.total, found.total)):
            found = await console_pages.read(db, wanted, found.after)
            yield "".join(map(rendering.take, found.lines))
        yield rendering.finish()

    return StreamingResponse(text(), headers=downloads.headers(wanted.task_id, "txt"))
