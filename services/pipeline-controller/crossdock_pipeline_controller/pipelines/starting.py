"""A pipeline's review: each step whose parents have succeeded is reused, or sent as a task, or deployed."""

import asyncio

from crossdock_chassis.database import Database
from crossdock_chassis.problems import Refusal, Unavailable
from crossdock_pipeline_controller import reviews
from crossdock_pipeline_controller.owner import Owner, Owners
from crossdock_pipeline_controller.pipelines import datasets, deploying, specs, store
from crossdock_pipeline_controller.pipelines.progress import PipelineProgress
from crossdock_pipeline_controller.pipelines.records import StoredPipeline, StoredStep
from crossdock_pipeline_controller.pipelines.results import Results
from crossdock_pipeline_controller.pipelines.store import Due
from crossdock_proto.attempts import Cause, Failure
from crossdock_proto.pipelines import StepStatus
from crossdock_proto.tasks import TaskStatus

_AT_ONCE = 8


class Starter:
    def __init__(self, db: Database, owners: Owners) -> None:
        self._db = db
        self._owners = owners

    async def review(self, run_id: str) -> float | None:
        position, moved = 0, []
        while True:
            some, position = await store.due(self._db, run_id, position, _AT_ONCE)
            async with asyncio.TaskGroup() as group:
                moved += [group.create_task(self._move(each)) for each in some]
            if len(some) < _AT_ONCE:
                return None if all(each.result() for each in moved) else reviews.OUTAGE_PAUSE

    async def _move(self, due: Due) -> bool:
        """False if it has to wait for a service that is down."""
        run, step = due.run, due.step
        try:
            await self._advance(due)
        except Refusal as refusal:
            problem, waits = refusal.problem, isinstance(refusal, Unavailable)
            async with self._db.transaction() as tx, PipelineProgress.of(tx, run.id) as progress:
                if (current := await progress.still(step)) and waits:
                    progress.change(current, reason=problem.message)
                elif current:
                    failure = Failure(
                        cause=Cause.REJECTED, message=problem.message[:4000], remedy=problem.remedy
                    )
                    await progress.end(current, StepStatus.FAILED, failure=failure)
            return not waits
        return True

    async def _advance(self, due: Due) -> None:
        run, parameters, step, stated, parents, base = due
        owner = self._owners.acting_as(run.team, run.user)
        if step.sent:
            return await deploying.follow(self._db, owner, run, step)
        if run.ending_as and not await owner.find_task(step.next_id(run)):
            async with self._db.transaction() as tx, PipelineProgress.of(tx, run.id) as progress:
                if current := await progress.still(step):
                    await progress.end(current, StepStatus.ABORTED, reason=progress.why_it_stops)
            return None
        results = Results(owner, {each.name: each for each in parents}, parameters)
        await results.fetch(stated)
        assert step.queue, "a step with none was refused"
        if stated.endpoint:
            wanted = specs.endpoint_of(stated, step.queue, results.values.__getitem__)
            return await deploying.deploy(self._db, owner, run, step, wanted, stated.endpoint.replica_count)
        spec = specs.task_of(stated, base, run.project, results.values.__getitem__, results.inputs)
        await datasets.pin(owner, spec)
        place = (run.team, run.project, run.name, step.name)
        fingerprint = specs.fingerprint(place, spec, step.queue, [each.result for each in parents])
        if step.reuse and fingerprint and not step.tries and await self._reuse(owner, run, step, fingerprint):
            return None
        # Not by a command, whose hop over the bus would add a third to the way from one step to the next.
        await owner.send(step.next_id(run), spec, step.queue, run.traceparent)
        async with self._db.transaction() as tx, PipelineProgress.of(tx, run.id) as progress:
            if current := await progress.still(step):
                await progress.task_sent(current, fingerprint)
        return None

    async def _reuse(self, owner: Owner, run: StoredPipeline, step: StoredStep, fingerprint: str) -> bool:
        for run_id, earlier in await store.reusable(self._db, fingerprint, run.rerun_of):
            if await _still_stands(owner, earlier):
                async with self._db.transaction() as tx, PipelineProgress.of(tx, run.id) as progress:
                    if current := await progress.still(step):
                        await progress.end(
                            current,
                            StepStatus.REUSED,
                            task_id=earlier.task_id,
                            fingerprint=fingerprint,
                            completed_at=earlier.completed_at,
                            reused_from=earlier.reused_from or run_id,
                        )
                return True
        return False


async def _still_stands(owner: Owner, step: StoredStep) -> bool:
    """Its task has been neither deleted nor reset, still has its models, and would get the same datasets."""
    assert step.task_id, "only a step with a task has a fingerprint"
    task = await owner.find_task(step.task_id)
    if task is None or task.status is not TaskStatus.COMPLETED:
        return False
    made = {link.id for link in task.models.output}
    if made and made - {model.id for model in await owner.models(task.id)}:
        return False
    same_run = task.ended_at and step.completed_at and task.ended_at <= step.completed_at
    return bool(same_run) and not await datasets.outdated(owner, task.id)
