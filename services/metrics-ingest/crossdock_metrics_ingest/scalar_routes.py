"""HTTP in: reading scalars."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from crossdock_chassis.dependencies import Db
from crossdock_chassis.problems import Invalid
from crossdock_metrics_ingest import curves, spreadsheet, summaries
from crossdock_metrics_ingest.curves import FIRST_STEP, LAST_STEP
from crossdock_metrics_ingest.dependencies import TeamsTask
from crossdock_proto.base import Name, Page
from crossdock_proto.metrics import Curve, Metrics
from crossdock_proto.routes import API

router = APIRouter(prefix=API, tags=["metrics"])

_Machine = Annotated[
    bool, Query(description="The samples of CPU, memory and GPUs, in place of what the task reported.")
]


async def _selection(
    task: TeamsTask,
    title: Name | None = None,
    series: Name | None = None,
    machine: _Machine = False,
    from_step: Annotated[int | None, Query(description="Leave out earlier steps.")] = None,
    to_step: Annotated[int | None, Query(description="Leave out later steps.")] = None,
) -> curves.Selection:
    first, last = FIRST_STEP if from_step is None else from_step, LAST_STEP if to_step is None else to_step
    if not FIRST_STEP <= first <= last <= LAST_STEP:
        raise Invalid("from_step must not be above to_step, and both must fit in 64 bits")
    return curves.Selection(task.team, task.id, title, series, machine, first, last)


_Selected = Annotated[curves.Selection, Depends(_selection)]


@router.get("/tasks/{task_id}/scalars", response_model=Page[Curve])
async def read_scalars(
    selected: _Selected,
    db: Db,
    max_samples: Annotated[
        int | None, Query(ge=1, le=curves.PAGE_POINTS, description="Thin each series, keeping its spikes.")
    ] = None,
    times: Annotated[bool, Query(description="Also give each point's time.")] = False,
    cursor: Annotated[str | None, Query(pattern=r"^\d{1,18}:-?\d{1,19}$")] = None,
) -> Response:
    """The task's curves, each one over all its attempts. Where those overlap, the later one's points are given."""
    start = curves.Place(*map(int, cursor.split(":"))) if cursor else curves.Place()
    items, rest = await curves.read_page(db, replace(selected, max_samples=max_samples, times=times), start)
    page = {"items": items, "next_cursor": f"{rest.series}:{rest.step}" if rest else None}
    return Response(to_json(page, inf_nan_mode="strings"), media_type="application/json")


@router.get(
    "/tasks/{task_id}/scalars.csv",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
async def download_scalars(selected: _Selected, db: Db) -> StreamingResponse:
    """Every point, in the columns title, series, step, value, time (milliseconds since 1970) and attempt."""
    return StreamingResponse(
        spreadsheet.as_csv(curves.read_all(db, replace(selected, times=True, attempts=True))),
        media_type="text/csv",
        headers={"Content-Disposition": f'attachment; filename="{selected.task_id}-scalars.csv"'},
    )


@router.get("/tasks/{task_id}/metrics")
async def read_metrics(task: TeamsTask, db: Db, machine: _Machine = False) -> Metrics:
    """The last, lowest and highest value of each series, and the single values."""
    return await summaries.read_metrics(db, task.team, task.id, machine=machine)
