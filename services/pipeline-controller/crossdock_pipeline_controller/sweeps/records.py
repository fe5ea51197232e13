"""What is stored of a sweep and of its trials."""

from datetime import datetime

from pydantic import Field

from crossdock_pipeline_controller.runs import StoredRun
from crossdock_proto.sweeps import SweepState, Trial
from crossdock_proto.tasks import TaskStatus


class StoredSweep(StoredRun, SweepState):
    first_failure: str | None = None


class StoredTrial(Trial):
    point: dict[str, int | float]
    """Its parameters as the search knows them: a number, or a place in the list of values."""
    queued_at: datetime
    left: list[str] = Field(default_factory=list)
    """The queues that had no room for it, and on which no trial has ended since."""
    moves: int = 0
    moving_to: str | None = None
    """Its task is being aborted, and another will be sent to this queue."""
    verdict: str | None = None
    """Its task is being aborted, for this reason."""
    task_ending: TaskStatus | None = None
    """How its task ended, until its value has been fetched."""
    reports: int = 0
    """Counts the news of its metrics."""
    reports_read: int = 0
