"""HTTP in: the catalogue of workbenches, and starting one."""

from fastapi import APIRouter
from pydantic import ValidationError

from crossdock_chassis.dependencies import Member, OtherServices, TraceParent, Viewer
from crossdock_chassis.problems import Invalid, describe_errors
from crossdock_gateway.workbenches import catalogue
from crossdock_proto.base import Page
from crossdock_proto.routes import API
from crossdock_proto.tasks import Task
from crossdock_proto.volumes import VolumeView
from crossdock_proto.workbenches import NewWorkbench, WorkbenchProgram

router = APIRouter(prefix=API, tags=["sessions"])


@router.get("/workbench-programs")
async def list_workbench_programs(caller: Viewer) -> Page[WorkbenchProgram]:
    """With the type and help of each option."""
    return Page(items=list(catalogue.CATALOGUE.values()))


@router.post("/workbenches", status_code=201)
async def create_workbench(
    new: NewWorkbench, caller: Member, peers: OtherServices, parent: TraceParent
) -> Task:
    """Enqueue the task that runs it. It is ready once `runtime.workbench.attempt_id` is its running attempt's."""
    volumes = await peers.get("scheduler", f"{API}/volumes", Page[VolumeView], bearer=caller.bearer)
    try:
        task = catalogue.task_for(new, volumes.items)
    except ValidationError as error:  # Such as a volume at the path that its home needs.
        raise Invalid(describe_errors(error.errors())) from None
    made = await peers.call(
        "scheduler", "POST", f"{API}/tasks", body=task, bearer=caller.bearer, traceparent=parent
    )
    return Task.read(made)
