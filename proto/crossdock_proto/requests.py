"""Requests that any program may send over NATS. No stream stores them, since they carry a token."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, StringConstraints

from crossdock_proto.base import Contract, Id
from crossdock_proto.tasks import Enqueue, TaskEdit, TaskSpec, TaskStatus

REQUEST_SUBJECTS = "crossdock.v1.request.>"
REPLY_PREFIX = "_INBOX"
"""A request is answered only on a subject that begins so. None of Crossdock's own does."""
MAX_REQUEST_BYTES = 900 * 1024
"""Below the megabyte past which NATS drops the sender with no reply."""

IdempotencyKey = Annotated[str, StringConstraints(max_length=255, pattern=r"^[!-~]+$")]
KEY_RULE = "1 to 255 ASCII characters with no space"


class RequestHeaders(Contract):
    """Their names may be in any letter case."""

    authorization: str = Field(alias="Authorization", repr=False)
    """`Bearer TOKEN`, for a member or an admin of the team."""
    idempotency_key: IdempotencyKey = Field(alias="Idempotency-Key")
    """Names the request within its team. A repeat gets the task that the first one made."""
    traceparent: str | None = None
    """The parent of the task's trace, as in W3C Trace Context."""


class EnqueueRequest(TaskSpec):
    enqueue: Enqueue
    """If this is refused, no task is made."""


class CloneRequest(TaskEdit):
    enqueue: Enqueue | None = None
    """Without it, the clone stays a draft."""


class TaskReceipt(Contract):
    """The task that a request made, as it is now."""

    id: Id
    status: TaskStatus
    queue: str | None
    traceparent: str | None
    """The task's own span. Null for a draft."""


@dataclass(frozen=True)
class RequestType:
    """A request, and the HTTP call that it stands for."""

    name: str
    subject: str
    path: str
    """Under `/api/v1`. It has the same `{parameters}` as the subject."""
    body: type[Contract]
    summary: str


REQUEST_TYPES = (
    RequestType(
        "task.enqueue",
        "crossdock.v1.request.task.enqueue",
        "/tasks",
        EnqueueRequest,
        "Make a task and enqueue it.",
    ),
    RequestType(
        "task.clone",
        "crossdock.v1.request.task.clone.{task_id}",
        "/tasks/{task_id}/clone",
        CloneRequest,
        "Copy a task with changes, and enqueue the copy.",
    ),
)
