"""HTTP in: reading scalars."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic_core import to_json

from crossdock_chassis.dependencies import Db
from crossdock_metrics_ingest import curves, summaries
from crossdock_metrics_ingest.dependencies import TeamsTask
from crossdock_proto.base import Name, Page
from crossdock_proto.metrics import Curve, Metrics
from crossdock_proto.routes import API

router = APIRouter(prefix=API, tags=["metrics"])


@router.get("/tasks/{task_id}/scalars", response_model=Page[Curve])
async def read_scalars(
    task: TeamsTask,
    db: Db,
    title: Name | None = None,
    series: Name | None = None,
    max_samples: Annotated[
        int | None, Query(ge=1, le=curves.PAGE_POINTS, description="Thin each series, keeping its spikes.")
    ] = None,
    times: Annotated[bool, Query(description="Also give each point's time.")] = False,
    cursor: Annotated[str | None, Query(pattern=r"^\d{1,18}:-?\d{1,19}$")] = None,
) -> Response:
    """The task's curves, each one over all its attempts. Where those overlap, the later one's points are given."""
    start = curves.Place(*map(int, cursor.split(":"))) if cursor else curves.Place()
    wanted = curves.Selection(task.team, task.id, title, series, max_samples, times)
    items, rest = await curves.read_page(db, wanted, start)
    page = {"items": items, "next_cursor": f"{rest.series}:{rest.step}" if rest else None}
    return Response(to_json(page, inf_nan_mode="strings"), media_type="application/json")


@router.get("/tasks/{task_id}/metrics")
async def read_metrics(task: TeamsTask, db: Db) -> Metrics:
    """The last, lowest and highest value of each series, and the single values."""
    return await summaries.read_metrics(db, task.team, task.id)
