"""Tasks and projects as a table shows them: light, however much a task holds."""

from datetime import datetime

from pydantic import Field

from crossdock_proto.base import Contract, Id, Page
from crossdock_proto.tasks import Figure, Project, TaskStatus, TaskType


class TaskRow(Contract):
    """Its fields mean what those of a Task do."""

    id: Id
    name: str
    project: str
    type: TaskType
    user: str
    tags: list[str]
    system_tags: list[str]
    parent: Id | None
    priority: int
    status: TaskStatus
    reason: str | None
    stage: str | None
    failure_cause: str | None
    queue: str | None
    last_iteration: int | None
    created_at: datetime
    updated_at: datetime
    enqueued_at: datetime | None
    started_at: datetime | None
    ended_at: datetime | None
    metrics: dict[str, Figure]
    """Its values in the `metric:`, `min:` and `max:` columns asked for, by column as it was written."""
    parameters: dict[str, str]
    """Likewise for `param:` columns. Each is cut to 256 characters."""


class TaskRows(Page[TaskRow]):
    total: int | None
    """How many tasks meet the filters. Null where counting would mean reading thousands of them."""


class TaskCounts(Contract):
    draft: int = 0
    queued: int = 0
    pending: int = 0
    running: int = 0
    completed: int = 0
    failed: int = 0
    aborted: int = 0


class ProjectRow(Project):
    tasks: TaskCounts = Field(default_factory=TaskCounts)
    """By status. Those of a project nested in it are not counted."""
    active_at: datetime | None = None
    """When one of its tasks last changed."""
