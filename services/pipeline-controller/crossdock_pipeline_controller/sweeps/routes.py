"""HTTP in: sweeps."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query

from crossdock_chassis import task_edits
from crossdock_chassis.dependencies import Db, Member, TraceParent, Viewer
from crossdock_pipeline_controller import bases, reviews, runs
from crossdock_pipeline_controller.dependencies import Acting, After, OwnChassis, Wait
from crossdock_pipeline_controller.sweeps import space, store
from crossdock_pipeline_controller.sweeps.progress import SweepProgress
from crossdock_pipeline_controller.sweeps.records import StoredSweep
from crossdock_pipeline_controller.sweeps.store import SWEEPS
from crossdock_proto.base import Page
from crossdock_proto.routes import API
from crossdock_proto.sweeps import NewSweep, Sweep, SweepState
from crossdock_proto.tasks import Abort, TaskEdit

router = APIRouter(prefix=f"{API}/sweeps", tags=["sweeps"])


async def _resolve(
    sweep_id: Annotated[str, Path(description="Or a unique prefix.")], caller: Viewer, db: Db
) -> str:
    return await SWEEPS.resolve(db, caller.team, sweep_id)


TeamSweep = Annotated[str, Depends(_resolve)]


@router.post("", status_code=201)
async def start_sweep(new: NewSweep, caller: Member, owner: Acting, db: Db, parent: TraceParent) -> Sweep:
    """An unknown task, parameter or queue, or a value of the wrong type, is refused, and then nothing runs."""
    if not await SWEEPS.exists(db, new.id, caller.team):
        task = await owner.task(new.base_task_id)
        base = bases.cloned(task, "sweep")
        new = await asyncio.to_thread(space.completed, new, task.id, base)
        fixed = task_edits.edited(base, TaskEdit(parameters=new.parameters))
        for queue in new.queues:
            await owner.check_enqueue(fixed, queue)
        begun = runs.beginning(
            "sweep", new.id, new.name or base.name, new.project or base.project, caller, parent
        )
        run = StoredSweep.read(dict(new) | begun)
        async with db.transaction() as tx:
            if await SWEEPS.claim(tx, new.id, caller.team):
                await store.add(tx, run, new)
                await bases.add(tx, run.id, {task.id: base})
                SweepProgress(tx, run).announce()
                reviews.request(tx, "sweep", run.id)
    return await store.whole(db, await SWEEPS.get(db, new.id))


@router.get("")
async def list_sweeps(wanted: Annotated[runs.Filters, Query()], caller: Viewer, db: Db) -> Page[SweepState]:
    """Newest first."""
    return await SWEEPS.page(db, caller.team, wanted, SweepState)


@router.get("/{sweep_id}")
async def get_sweep(found: TeamSweep, chassis: OwnChassis, after: After = 0, wait: Wait = 30) -> Sweep:
    return await store.whole(chassis.database, await SWEEPS.newer(chassis, found, after, wait), after)


@router.post("/{sweep_id}/abort")
async def abort_sweep(caller: Member, found: TeamSweep, body: Abort, db: Db) -> Sweep:
    """It stays `running` until its tasks have stopped, and keeps its best trial so far."""
    async with db.transaction() as tx, SweepProgress.of(tx, found) as progress:
        await progress.stop(body.reason or f"aborted by {caller.name}")
    return await store.whole(db, progress.run)


@router.post("/{sweep_id}/waiters", status_code=204)
async def wait_for_sweep(caller: Member, found: TeamSweep, db: Db) -> None:
    """The task whose token this is gives up its room, and runs again once the sweep has ended."""
    async with db.transaction() as tx, SweepProgress.of(tx, found) as progress:
        await progress.pause(caller)


@router.delete("/{sweep_id}", status_code=204)
async def delete_sweep(_: Member, found: TeamSweep, db: Db) -> None:
    """Its tasks stay."""
    async with db.transaction() as tx:
        await SWEEPS.delete(tx, found)
