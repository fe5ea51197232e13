"""What the routes share. The scheduler says whose a task is, so every read asks it first, as the caller."""

from typing import Annotated

from fastapi import Depends

from crossdock_chassis.dependencies import OtherServices, Viewer
from crossdock_chassis.problems import NotFound
from crossdock_proto.events import TaskState
from crossdock_proto.routes import API


async def teams_task(task_id: str, caller: Viewer, peers: OtherServices) -> TaskState:
    if not (task_id.isascii() and task_id.isalnum() and len(task_id) <= 32):
        raise NotFound(
            f'team "{caller.team}" has no task "{task_id[:64]}"', "`crossdock task list` shows the ids."
        )
    return await peers.get("scheduler", f"{API}/tasks/{task_id}/state", TaskState, bearer=caller.bearer)


TeamsTask = Annotated[TaskState, Depends(teams_task)]
