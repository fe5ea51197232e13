"""How a sweep moves when one of its trials does."""

from typing import Any

from crossdock_pipeline_controller import commands, reviews
from crossdock_pipeline_controller.commands import TaskNews
from crossdock_pipeline_controller.runs import Progress
from crossdock_pipeline_controller.sweeps import store
from crossdock_pipeline_controller.sweeps.records import StoredSweep, StoredTrial
from crossdock_pipeline_controller.sweeps.stopping import is_better
from crossdock_proto import sweeps
from crossdock_proto.runs import RunStatus
from crossdock_proto.sweeps import TrialFacts, TrialState, TrialStatus
from crossdock_proto.tasks import TaskStatus

GIVE_UP_AFTER = 5
"""Failed trials, if none has completed or been stopped."""

_ON_ENDING = {
    TrialStatus.COMPLETED: sweeps.TRIAL_COMPLETED,
    TrialStatus.STOPPED: sweeps.TRIAL_STOPPED,
    TrialStatus.FAILED: sweeps.TRIAL_FAILED,
    TrialStatus.ABORTED: sweeps.TRIAL_ABORTED,
}
_ANNOUNCEMENTS = {
    RunStatus.RUNNING: sweeps.SWEEP_STARTED,
    RunStatus.COMPLETED: sweeps.SWEEP_COMPLETED,
    RunStatus.FAILED: sweeps.SWEEP_FAILED,
    RunStatus.ABORTED: sweeps.SWEEP_ABORTED,
}


class SweepProgress(Progress[StoredSweep]):
    runs = store.SWEEPS
    announcements = _ANNOUNCEMENTS

    @property
    def made(self) -> int:
        return sum(self.run.counts.values())

    @property
    def wants_more(self) -> bool:
        """Not while its first trials have only failed: those that still run decide whether it goes on."""
        counts = self.run.counts
        hopeless = counts.get("failed", 0) >= GIVE_UP_AFTER and not counts.keys() & {"completed", "stopped"}
        return self.made < self.run.max_trials and not (self.run.ending_as or hopeless)

    async def outcome(self) -> tuple[RunStatus, str | None] | None:
        if self.unfinished or self.wants_more:
            return None
        if self.run.best:
            return RunStatus.COMPLETED, None
        what = f"none of its {self.made} trials completed"
        return RunStatus.FAILED, "; ".join(filter(None, (what, self.run.first_failure)))

    async def trial(self, number: int) -> StoredTrial:
        return await store.trial(self.tx, self.run.id, number)

    def add(self, trial: StoredTrial) -> None:
        self.count(None, trial.status)
        store.save_trial(self.tx, self.run, trial)

    def change(self, trial: StoredTrial, **changes: Any) -> StoredTrial:
        changed = trial.model_copy(update=changes)
        if changed != trial:
            self.count(trial.status, changed.status)
            store.save_trial(self.tx, self.run, changed)
        return changed

    async def task_changed(self, number: int, news: TaskNews) -> None:
        trial = await self.trial(number)
        if trial.task_id != news.task_id or trial.status.ended or trial.task_ending:
            return
        if not news.status.ended:
            started_at = trial.started_at or (self.touch() if news.status is TaskStatus.RUNNING else None)
            self.change(trial, status=TrialStatus(news.status), reason=news.reason, started_at=started_at)
        elif news.status is TaskStatus.ABORTED and trial.moving_to and not self.run.ending_as:
            anew = {
                "task_id": None,
                "moving_to": None,
                "started_at": None,
                "reason": None,
                "moves": trial.moves + 1,
            }
            self.change(
                trial, status=TrialStatus.QUEUED, queue=trial.moving_to, queued_at=self.touch(), **anew
            )
        else:
            self.change(
                trial, task_ending=news.status, reason=news.failure.message if news.failure else news.reason
            )
        if news.status.value != trial.status.value:
            reviews.request(self.tx, "sweep", self.run.id)

    async def metrics_changed(self, number: int) -> None:
        trial = await self.trial(number)
        store.save_trial(self.tx, self.run, trial.model_copy(update={"reports": trial.reports + 1}))
        reviews.request(self.tx, "sweep", self.run.id)

    async def end(
        self, trial: StoredTrial, status: TrialStatus, reason: str | None, value: float | None = None
    ) -> None:
        run = self.run
        trial = self.change(trial, status=status, reason=reason, value=value, ended_at=self.touch())
        whose = {"sweep_id": run.id, "sweep": run.name, "team": run.team, "project": run.project}
        state = TrialState.read({**dict(trial), **whose, "version": run.version})
        self.tx.emit(_ON_ENDING[status], state, subject=run.id, team=run.team, traceparent=run.traceparent)
        if status is TrialStatus.FAILED:
            run.first_failure = run.first_failure or f"trial {trial.number} failed: {reason}"
        if status is TrialStatus.COMPLETED and value is not None:
            best = run.best.value if run.best else None
            if best is None or is_better(value, best, run.goal):
                run.best = TrialFacts.read(dict(trial))
        for other in await store.trials(self.tx, run.id, only_live=True):
            self.change(other, left=[queue for queue in other.left if queue != trial.queue])

    def stop_early(self, trial: StoredTrial, verdict: str) -> None:
        if trial.task_id and not (trial.verdict or trial.task_ending or trial.status.ended):
            commands.abort(self.tx, self.run, trial.task_id, f"stopped early by its sweep: {verdict}")
            self.change(trial, verdict=verdict)

    def move(self, trial: StoredTrial, queue: str) -> None:
        assert trial.task_id, "only a trial that was sent is moved"
        commands.abort(
            self.tx, self.run, trial.task_id, f'its sweep sends the trial to queue "{queue}" instead'
        )
        self.change(trial, moving_to=queue, left=[*trial.left, trial.queue])

    async def stop(self, reason: str) -> None:
        """It ends once its tasks have."""
        if self.begin_to_stop(RunStatus.ABORTED, reason):
            for trial in await store.trials(self.tx, self.run.id, only_live=True):
                if trial.task_id:
                    commands.abort(self.tx, self.run, trial.task_id, f"its sweep stops: {reason}")
                else:
                    await self.end(
                        await self.trial(trial.number), TrialStatus.ABORTED, f"its sweep stops: {reason}"
                    )
