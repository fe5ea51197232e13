"""How a pipeline moves when one of its steps does."""

from typing import Any

from crossdock_pipeline_controller import commands, reviews
from crossdock_pipeline_controller.commands import TaskNews
from crossdock_pipeline_controller.pipelines import store
from crossdock_pipeline_controller.pipelines.records import StoredPipeline, StoredStep
from crossdock_pipeline_controller.runs import Progress
from crossdock_proto import pipelines
from crossdock_proto.attempts import Failure
from crossdock_proto.messages import MessageType
from crossdock_proto.pipelines import StepState, StepStatus
from crossdock_proto.runs import RunStatus
from crossdock_proto.tasks import TaskStatus

_ON_ENDING = {
    StepStatus.COMPLETED: pipelines.STEP_COMPLETED,
    StepStatus.REUSED: pipelines.STEP_REUSED,
    StepStatus.FAILED: pipelines.STEP_FAILED,
    StepStatus.SKIPPED: pipelines.STEP_SKIPPED,
    StepStatus.ABORTED: pipelines.STEP_ABORTED,
}
_ANNOUNCEMENTS = {
    RunStatus.RUNNING: pipelines.PIPELINE_STARTED,
    RunStatus.COMPLETED: pipelines.PIPELINE_COMPLETED,
    RunStatus.FAILED: pipelines.PIPELINE_FAILED,
    RunStatus.ABORTED: pipelines.PIPELINE_ABORTED,
}


class PipelineProgress(Progress[StoredPipeline]):
    runs = store.PIPELINES
    announcements = _ANNOUNCEMENTS

    async def outcome(self) -> tuple[RunStatus, str | None] | None:
        if self.unfinished:
            return None
        return (RunStatus.FAILED if self.run.first_failure else RunStatus.COMPLETED), self.run.first_failure

    async def still(self, seen: StoredStep) -> StoredStep | None:
        """The step, unless it has moved on since a review read it."""
        step = await store.step(self.tx, self.run.id, seen.name)
        return step if (step.tries, step.sent) == (seen.tries, seen.sent) and not step.status.ended else None

    def change(self, step: StoredStep, **changes: Any) -> StoredStep:
        changed = step.model_copy(update=changes)
        if changed != step:
            self.count(step.status, changed.status)
            store.save_step(self.tx, self.run, changed)
        return changed

    def start(self, step: StoredStep, status: StepStatus, **changes: Any) -> StoredStep:
        begun = {"tries": step.tries + 1, "started_at": step.started_at or self.touch(), "reason": None}
        step = self.change(step, status=status, sent=True, early_news=None, **begun, **changes)
        self._tell(pipelines.STEP_STARTED, step)
        return step

    async def task_sent(self, step: StoredStep, fingerprint: str | None) -> None:
        task_id, news = step.next_id(self.run), step.early_news
        step = self.start(step, StepStatus.QUEUED, task_id=task_id, fingerprint=fingerprint)
        if self.run.ending_as:
            commands.abort(self.tx, self.run, task_id, self.why_it_stops)
        if news:
            await self._take(step, news)

    async def task_changed(self, name: str, news: TaskNews) -> None:
        step = await store.step(self.tx, self.run.id, name)
        if step.status is StepStatus.WAITING and news.task_id == step.next_id(self.run):
            store.save_step(self.tx, self.run, step.model_copy(update={"early_news": news}))
        elif step.sent and step.task_id == news.task_id and not step.status.ended:
            await self._take(step, news)

    async def _take(self, step: StoredStep, news: TaskNews) -> None:
        if news.status is TaskStatus.COMPLETED:
            await self.end(step, StepStatus.COMPLETED, completed_at=news.at)
        elif news.failure:
            await self.fail(step, news.failure)
        elif news.status is TaskStatus.ABORTED:
            await self.end(step, StepStatus.ABORTED, reason=news.reason)
        else:
            self.change(step, status=StepStatus(news.status), reason=news.reason)

    async def fail(self, step: StoredStep, failure: Failure) -> None:
        """A try has failed."""
        if step.tries > step.retries or self.run.ending_as:
            return await self.end(step, StepStatus.FAILED, failure=failure)
        reason = f"try {step.tries} of {step.retries + 1} failed: {failure.message}"
        self.change(step, status=StepStatus.WAITING, reason=reason, sent=False)
        return reviews.request(self.tx, "pipeline", self.run.id)

    async def end(self, step: StoredStep, status: StepStatus, **changes: Any) -> None:
        step = self._close(step, status, **changes)
        if status.succeeded:
            if step.children:
                store.release_children(self.tx, self.run, step)
                reviews.request(self.tx, "pipeline", self.run.id)
            return
        fate = "failed" if status is StepStatus.FAILED else "was aborted"
        why = step.failure.message if step.failure else step.reason
        self.run.first_failure = self.run.first_failure or ": ".join(
            filter(None, (f'step "{step.name}" {fate}', why))
        )
        names = set(step.children)
        while names:
            waiting = [
                each
                for each in await store.steps(self.tx, self.run.id, sorted(names))
                if not each.status.ended
            ]
            for each in waiting:
                self._close(
                    each, StepStatus.SKIPPED, reason=f'it depends on step "{step.name}", which {fate}'
                )
            names = {name for each in waiting for name in each.children}
        if self.run.abort_on_failure:
            await self.stop(RunStatus.FAILED, self.run.first_failure)

    async def stop(self, status: RunStatus, reason: str) -> None:
        """It ends once its tasks have. An endpoint is left as it is."""
        if self.begin_to_stop(status, reason):
            for step, is_due in await store.unfinished(self.tx, self.run.id):
                if step.sent and step.task_id:
                    commands.abort(self.tx, self.run, step.task_id, self.why_it_stops)
                elif (
                    step.kind == "endpoint" or not is_due
                ):  # Only its review knows whether a due one has a task.
                    self._close(step, StepStatus.ABORTED, reason=self.why_it_stops)

    @property
    def why_it_stops(self) -> str:
        return f"its pipeline stops: {self.run.reason}"

    def _close(self, step: StoredStep, status: StepStatus, **changes: Any) -> StoredStep:
        if step.early_news:
            commands.abort(self.tx, self.run, step.early_news.task_id, "its step has ended without it")
        step = self.change(step, status=status, ended_at=self.touch(), **({"reason": None} | changes))
        self._tell(_ON_ENDING[status], step)
        return step

    def _tell(self, kind: MessageType[StepState], step: StoredStep) -> None:
        run = self.run
        whose = {"pipeline_id": run.id, "pipeline": run.name, "team": run.team, "project": run.project}
        state = StepState.read({**dict(step), **whose, "version": run.version})
        self.tx.emit(kind, state, subject=run.id, team=run.team, traceparent=run.traceparent)
