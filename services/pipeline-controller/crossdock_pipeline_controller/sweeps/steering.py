"""A sweep's review: it reads its trials' metrics, stops the poor ones, and sends new ones where there is room."""

import asyncio
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from crossdock_chassis import task_edits
from crossdock_chassis.database import Database
from crossdock_chassis.problems import Invalid, NotFound, Refusal, Unavailable, suggestion
from crossdock_pipeline_controller import bases, commands, figures, reviews
from crossdock_pipeline_controller.owner import Owner, Owners
from crossdock_pipeline_controller.sweeps import space, spreading, stopping, store
from crossdock_pipeline_controller.sweeps.progress import SweepProgress
from crossdock_pipeline_controller.sweeps.records import StoredSweep, StoredTrial
from crossdock_pipeline_controller.sweeps.stopping import Climb
from crossdock_proto.base import now
from crossdock_proto.metrics import Metrics
from crossdock_proto.sweeps import NewSweep, TrialStatus
from crossdock_proto.tasks import TaskEdit, TaskStatus

_SAMPLES = 400


class Steerer:
    def __init__(self, db: Database, owners: Owners) -> None:
        self._db = db
        self._owners = owners
        self._one_search = asyncio.Lock()
        """Optuna holds the interpreter while it works, so more threads would only slow the requests."""

    async def review(self, run_id: str) -> float | None:
        run = await store.SWEEPS.get(self._db, run_id)
        if run.ended_at:
            return None
        owner, stated = self._owners.acting_as(run.team, run.user), await store.definition(self._db, run_id)
        return await _Review(self._db, owner, run, stated, self._one_search).carry_out()


class _Review:
    def __init__(
        self, db: Database, owner: Owner, run: StoredSweep, stated: NewSweep, one_search: asyncio.Lock
    ) -> None:
        self._db = db
        self._owner = owner
        self._run = run
        self._stated = stated
        self._one_search = one_search
        self._rule = stated.early_stop
        self._watched = (self._rule and self._rule.metric) or stated.objective
        self._watched_goal = (self._rule and self._rule.goal) or stated.goal

    async def carry_out(self) -> float | None:
        read = [await self._read(trial) for trial in await self._live()]
        if any(read):
            await self._stop_the_poor()
        while await self._propose():
            pass
        for trial in await self._live():
            if trial.task_id is None:
                await self._send(trial)
        return await self._move() if len(self._stated.queues) > 1 else None

    async def _live(self) -> list[StoredTrial]:
        return await store.trials(self._db, self._run.id, only_live=True)

    @asynccontextmanager
    async def _changing(self) -> AsyncIterator[SweepProgress]:
        async with self._db.transaction() as tx, SweepProgress.of(tx, self._run.id) as progress:
            yield progress

    async def _read(self, seen: StoredTrial) -> bool:
        """Takes in the trial's metrics, and ends it if its task has ended. True if its curve has grown."""
        if seen.task_id is None or not (
            seen.task_ending or (self._rule and seen.reports > seen.reports_read)
        ):
            return False
        try:
            metrics = await self._owner.metrics(seen.task_id)
            climb = await self._climb(metrics, whole=seen.task_ending is TaskStatus.COMPLETED)
        except NotFound:  # Its task was deleted.
            metrics, climb = Metrics(task_id=seen.task_id), None
        async with self._changing() as progress:
            trial = await progress.trial(seen.number)
            if trial.status.ended or trial.task_id != seen.task_id:
                return False
            if climb:
                store.save_climb(progress.tx, self._run.id, trial.number, climb)
            if self._rule and self._rule.metric and seen.task_ending is TaskStatus.COMPLETED and not climb:
                hint = suggestion(self._watched, (f"{each.title}/{each.series}" for each in metrics.series))
                progress.run.warning = (
                    f'trial {trial.number} reported no series "{self._watched}" to stop early by{hint}'
                )
            if seen.task_ending:
                await progress.end(trial, *_outcome(trial, metrics, self._stated.objective))
            else:
                store.save_trial(
                    progress.tx, progress.run, trial.model_copy(update={"reports_read": seen.reports})
                )
        return climb is not None

    async def _climb(self, metrics: Metrics, whole: bool) -> Climb | None:
        series = figures.series_named(metrics, self._watched) if self._rule else None
        curve = series and await self._owner.curve(metrics.task_id, series.title, series.series, _SAMPLES)
        return Climb.of(curve, self._watched_goal, whole) if curve and curve.steps else None

    async def _stop_the_poor(self) -> None:
        assert self._rule, "without one no curve is read"
        climbs = await store.climbs(self._db, self._run.id)
        for trial in await self._live():
            if trial.status is TrialStatus.RUNNING and not trial.verdict and trial.number in climbs:
                others = [climb for number, climb in climbs.items() if number != trial.number]
                own = climbs[trial.number]
                if verdict := stopping.verdict(own, others, self._rule, self._watched_goal, self._watched):
                    async with self._changing() as progress:
                        progress.stop_early(await progress.trial(trial.number), verdict)

    async def _propose(self) -> bool:
        """Its parameters are stored before its task is made, so that a repeat makes the same task."""
        live = await self._live()
        if len(live) >= self._stated.parallel or not (
            queue := spreading.open_queue(self._stated.queues, live)
        ):
            return False
        async with self._changing() as progress:
            if not progress.wants_more:
                return False
        trials = await store.trials(self._db, self._run.id, only_live=False)
        async with self._one_search:
            point = await asyncio.to_thread(_next_point, self._stated, trials)
        parameters = {name: space.value_at(each, point[name]) for name, each in self._stated.space.items()}
        async with self._changing() as progress:
            if not progress.wants_more or progress.made != len(trials):
                return False
            number = len(trials) + 1
            progress.add(
                StoredTrial(number=number, queue=queue, parameters=parameters, point=point, queued_at=now())
            )
        return True

    async def _send(self, seen: StoredTrial) -> None:
        run, task_id, refusal = self._run, commands.derived_id(self._run, seen.number, seen.moves), None
        edit = TaskEdit(
            patch={"name": f"{run.name[:240]} #{seen.number}", "project": run.project},
            parameters=self._stated.parameters | seen.parameters,
        )
        try:
            await self._owner.draft(
                task_id, task_edits.edited(await bases.get(self._db, run.id, run.base_task_id), edit)
            )
        except Unavailable:
            raise
        except Refusal as error:
            refusal = error.problem.message
        async with self._changing() as progress:
            trial = await progress.trial(seen.number)
            if trial.task_id or trial.status.ended or trial.moves != seen.moves:
                return
            if refusal:
                await progress.end(trial, TrialStatus.FAILED, refusal)
                reviews.request(progress.tx, "sweep", run.id)
            else:
                commands.enqueue(progress.tx, run, task_id, trial.queue)
                progress.change(trial, task_id=task_id, queued_at=now())

    async def _move(self) -> float | None:
        """Returns the seconds until the next trial may move."""
        async with self._changing() as progress:
            while not progress.run.ending_as:
                live = await store.trials(progress.tx, self._run.id, only_live=True)
                if (move := spreading.next_move(self._stated.queues, live, now())) is None:
                    break
                trial, queue, wait = move
                if wait:
                    return wait
                progress.move(trial, queue)
        return None


def _next_point(stated: NewSweep, trials: Sequence[StoredTrial]) -> dict[str, int | float]:
    from crossdock_pipeline_controller.sweeps import search  # Optuna and NumPy would slow every start.

    return search.next_point(stated, trials)


def _outcome(
    trial: StoredTrial, metrics: Metrics, objective: str
) -> tuple[TrialStatus, str | None, float | None]:
    value: float | None
    try:
        value, lack = figures.figure(metrics, objective), None
        if not math.isfinite(value):
            value, lack = None, f"its {objective} ended as {value}"
    except Invalid as refusal:
        value, lack = None, refusal.problem.message
    if trial.task_ending is TaskStatus.COMPLETED:
        return (TrialStatus.FAILED if lack else TrialStatus.COMPLETED), lack, value
    if trial.task_ending is TaskStatus.FAILED:
        return TrialStatus.FAILED, trial.reason, None
    return (
        (TrialStatus.STOPPED if trial.verdict else TrialStatus.ABORTED),
        trial.verdict or trial.reason,
        value,
    )
