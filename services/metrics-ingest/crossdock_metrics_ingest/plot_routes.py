"""HTTP in: reading plots."""

import re
from collections.abc import AsyncIterator
from typing import Annotated

from asyncpg import Record
from fastapi import APIRouter, Depends, Query
from fastapi.responses import StreamingResponse

from crossdock._tracking.records import piece_count
from crossdock_chassis.dependencies import Db
from crossdock_chassis.paging import Cursor, Limit, page
from crossdock_chassis.problems import Invalid, NotFound
from crossdock_metrics_ingest import downloads
from crossdock_metrics_ingest.dependencies import TeamsTask
from crossdock_proto.base import Name, Page
from crossdock_proto.plots import Plot, PlotKind
from crossdock_proto.routes import API

router = APIRouter(prefix=API, tags=["metrics"])

_PIECES_A_READ = 8
_PLOTS = """
SELECT position, plots.id, tasks.id AS task_id, kind, format, size, title, series, iteration, attempt, node, time
FROM plots JOIN tasks ON tasks.key = task
WHERE task = (SELECT key FROM tasks WHERE team = $1 AND id = $2) AND missing = 0
"""
_LIST = f"""{_PLOTS} AND position < $3 AND (cardinality($4::text[]) = 0 OR kind = ANY ($4))
AND ($5::text IS NULL OR title = $5) AND ($6::text IS NULL OR series = $6)
AND ($7::bigint IS NULL OR iteration = $7) AND ($8::int IS NULL OR attempt = $8)
ORDER BY position DESC LIMIT $9
"""
_BY_PREFIX = f"{_PLOTS} AND plots.id >= $3 AND plots.id < $3 || 'g' LIMIT 2"
_PIECES = "SELECT data FROM plot_pieces WHERE plot = $1 AND number >= $2 ORDER BY number LIMIT $3"


async def _tasks_plot(task: TeamsTask, plot_id: str, db: Db) -> Record:
    start = plot_id.lower()
    rows = (
        await db.fetch(_BY_PREFIX, task.team, task.id, start) if re.fullmatch("[0-9a-f]{1,32}", start) else []
    )
    if not rows:
        raise NotFound(
            f'task {task.id[:8]} has no plot "{plot_id[:64]}"',
            f"`crossdock task plots {task.id[:8]}` shows the ids.",
        )
    if len(rows) > 1:
        raise Invalid(f'the ids of several plots start with "{plot_id}"', "Give more of the id.")
    return rows[0]


TasksPlot = Annotated[Record, Depends(_tasks_plot)]


@router.get("/tasks/{task_id}/plots")
async def list_plots(
    task: TeamsTask,
    db: Db,
    kind: Annotated[list[PlotKind] | None, Query(description="Any of these.")] = None,
    title: Name | None = None,
    series: Name | None = None,
    iteration: Annotated[int | None, Query(ge=-(2**63), lt=2**63)] = None,
    attempt: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Page[Plot]:
    """The task's tables, figures, images, texts and media, newest first."""
    filters = kind or [], title, series, iteration, attempt
    before = 2**63 - 1 if cursor is None else cursor
    return page(await db.fetch(_LIST, task.team, task.id, before, *filters, limit + 1), limit, _plot)


@router.get("/tasks/{task_id}/plots/{plot_id}")
async def get_plot(plot: TasksPlot) -> Plot:
    return _plot(plot)


@router.get(
    "/tasks/{task_id}/plots/{plot_id}/content",
    response_class=StreamingResponse,
    responses={200: {"content": {"*/*": {"schema": {"type": "string", "format": "binary"}}}}},
)
async def read_plot_content(plot: TasksPlot, db: Db) -> StreamingResponse:
    """The plot's file, served so that a browser runs nothing in it."""

    async def pieces() -> AsyncIterator[bytes]:
        # If the plot is deleted meanwhile, the answer falls short of its length, and so the reader knows.
        for number in range(0, piece_count(plot["size"]), _PIECES_A_READ):
            rows = await db.fetch(_PIECES, plot["position"], number, _PIECES_A_READ)
            yield b"".join(row["data"] for row in rows)

    headers = downloads.headers(plot["id"], plot["format"]) | {"Content-Length": str(plot["size"])}
    return StreamingResponse(pieces(), headers=headers)


def _plot(row: Record) -> Plot:
    return Plot.read({**row, "content_type": downloads.content_type(row["format"])})
