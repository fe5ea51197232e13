"""What is stored of a pipeline and of its steps."""

from datetime import datetime

from pydantic import Field

from crossdock_pipeline_controller.commands import TaskNews, derived_id
from crossdock_pipeline_controller.runs import StoredRun
from crossdock_proto.pipelines import PipelineState, Step


class StoredPipeline(StoredRun, PipelineState):
    abort_on_failure: bool = False
    first_failure: str | None = None


class StoredStep(Step):
    children: list[str] = Field(default_factory=list)
    retries: int = 0
    reuse: bool = False
    sent: bool = False
    """Its latest try has been asked for."""
    early_news: TaskNews | None = None
    """Of the task of its next try, from before the review that sent that task had recorded it."""
    fingerprint: str | None = None
    model_id: str | None = None
    """The one that its endpoint is to serve."""
    completed_at: datetime | None = None
    """By the scheduler's clock. A task that ended later has been run again since."""

    def next_id(self, run: StoredPipeline) -> str:
        """Of the task or endpoint that its next try makes."""
        return derived_id(run, self.name, self.tries)

    @property
    def result(self) -> str:
        """Tells this outcome of the step from any other."""
        return f"{self.name}/{self.task_id or self.endpoint_id}/{self.model_id}"
