"""HTTP in: pipelines."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query

from crossdock_chassis.dependencies import Db, Member, TraceParent, Viewer
from crossdock_pipeline_controller.dependencies import Acting, After, OwnChassis, Wait
from crossdock_pipeline_controller.pipelines import store, submitting
from crossdock_pipeline_controller.pipelines.progress import PipelineProgress
from crossdock_pipeline_controller.pipelines.store import PIPELINES
from crossdock_pipeline_controller.runs import Filters
from crossdock_proto.base import Page
from crossdock_proto.pipelines import NewPipeline, Pipeline, PipelineState, Rerun
from crossdock_proto.routes import API
from crossdock_proto.runs import RunStatus
from crossdock_proto.tasks import Abort

router = APIRouter(prefix=f"{API}/pipelines", tags=["pipelines"])


async def _resolve(
    pipeline_id: Annotated[str, Path(description="Or a unique prefix.")], caller: Viewer, db: Db
) -> str:
    return await PIPELINES.resolve(db, caller.team, pipeline_id)


TeamPipeline = Annotated[str, Depends(_resolve)]


@router.post("", status_code=201)
async def start_pipeline(
    new: NewPipeline, caller: Member, owner: Acting, db: Db, parent: TraceParent
) -> Pipeline:
    """A cycle, an unknown step, task or queue, or a bad reference is refused, and then nothing runs."""
    await submitting.submit(db, owner, caller, new, parent)
    return await store.whole(db, await PIPELINES.get(db, new.id))


@router.get("")
async def list_pipelines(wanted: Annotated[Filters, Query()], caller: Viewer, db: Db) -> Page[PipelineState]:
    """Newest first."""
    return await PIPELINES.page(db, caller.team, wanted, PipelineState)


@router.get("/{pipeline_id}")
async def get_pipeline(
    found: TeamPipeline, chassis: OwnChassis, after: After = 0, wait: Wait = 30
) -> Pipeline:
    return await store.whole(chassis.database, await PIPELINES.newer(chassis, found, after, wait), after)


@router.get("/{pipeline_id}/definition")
async def get_pipeline_definition(found: TeamPipeline, db: Db) -> NewPipeline:
    """As it was started."""
    return await store.definition(db, found)


@router.post("/{pipeline_id}/rerun", status_code=201)
async def rerun_pipeline(
    caller: Member, found: TeamPipeline, rerun: Rerun, owner: Acting, db: Db, parent: TraceParent
) -> Pipeline:
    """Starts a new pipeline."""
    new = submitting.again(await store.definition(db, found), rerun)
    await submitting.submit(db, owner, caller, new, parent, found, rerun.fresh)
    return await store.whole(db, await PIPELINES.get(db, new.id))


@router.post("/{pipeline_id}/abort")
async def abort_pipeline(caller: Member, found: TeamPipeline, body: Abort, db: Db) -> Pipeline:
    """It stays `running` until its tasks have stopped. One that has ended is left as it is."""
    async with db.transaction() as tx, PipelineProgress.of(tx, found) as progress:
        await progress.stop(RunStatus.ABORTED, body.reason or f"aborted by {caller.name}")
    return await store.whole(db, progress.run)


@router.post("/{pipeline_id}/waiters", status_code=204)
async def wait_for_pipeline(caller: Member, found: TeamPipeline, db: Db) -> None:
    """The task whose token this is gives up its room, and runs again once the pipeline has ended."""
    async with db.transaction() as tx, PipelineProgress.of(tx, found) as progress:
        await progress.pause(caller)


@router.delete("/{pipeline_id}", status_code=204)
async def delete_pipeline(_: Member, found: TeamPipeline, db: Db) -> None:
    """Its tasks, models and endpoints stay. No later run reuses its steps."""
    async with db.transaction() as tx:
        await PIPELINES.delete(tx, found)
