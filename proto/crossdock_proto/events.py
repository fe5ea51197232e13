"""The scheduler's and the gateway's events, and the commands that the scheduler takes."""

from datetime import datetime

from crossdock_proto.attempts import Attempt, Failure, Leaving
from crossdock_proto.base import Contract, Id, Problem
from crossdock_proto.identity import Member, Token
from crossdock_proto.messages import MessageType
from crossdock_proto.tasks import Enqueue, MetricsSummary, NewTask, TaskStatus, TaskType
from crossdock_proto.traces import Span


class TaskState(Contract):
    """A task without its code, variables and parameters, which can be large or private."""

    id: Id
    version: int
    team: str
    user: str
    project: str
    name: str
    type: TaskType
    tags: list[str]
    system_tags: list[str]
    parent: Id | None
    status: TaskStatus
    reason: str | None
    stage: str | None
    leaving: Leaving | None = None
    failure: Failure | None
    queue: str | None
    updated_at: datetime


class AttemptState(Attempt):
    task_id: Id
    task_version: int
    task_type: TaskType | None = None
    team: str
    project: str = ""


class SetupState(Contract):
    revision: int
    applied_by: str


class TaskMetrics(Contract):
    task_id: Id
    team: str
    version: int
    summary: MetricsSummary


class Command(Contract):
    id: Id
    """Chosen by the sender. A rejection names it."""
    team: str
    user: str


class EnqueueTask(Command, Enqueue):
    task: NewTask
    """Made unless its id exists."""


class AbortTask(Command):
    task_id: Id
    reason: str = ""


class EnqueueDraft(Command, Enqueue):
    """The task is made over HTTP first, so that its code, variables and parameters pass through no stream."""

    task_id: Id


class PauseTask(Command):
    task_id: Id
    attempt_id: Id
    """Nothing happens unless this one still runs."""
    awaited_id: Id
    """Of the pipeline or sweep that it waits for."""
    reason: str


class ResumeTask(Command):
    task_id: Id
    awaited_id: Id


class Rejection(Contract):
    command_id: Id
    task_id: Id
    team: str
    problem: Problem


TASK_CREATED = MessageType("task.created", TaskState, "A task was made.")
TASK_UPDATED = MessageType("task.updated", TaskState, "A task changed, but not its status.")
TASK_QUEUED = MessageType("task.queued", TaskState, "A task began to wait for room.")
TASK_PLACED = MessageType("task.placed", TaskState, "A task was given room and now waits for its cluster.")
TASK_STARTED = MessageType("task.started", TaskState, "A runner claimed the task.")
TASK_COMPLETED = MessageType("task.completed", TaskState, "A task ended well, with all its output stored.")
TASK_FAILED = MessageType("task.failed", TaskState, "A task failed.")
TASK_ABORTED = MessageType("task.aborted", TaskState, "A task was stopped on request.")
TASK_RESET = MessageType("task.reset", TaskState, "A task became a draft again.")
TASK_DELETED = MessageType("task.deleted", TaskState, "A task was deleted.")

ATTEMPT_PLACED = MessageType("attempt.placed", AttemptState, "An attempt took room on a cluster.")
ATTEMPT_ENDED = MessageType("attempt.ended", AttemptState, "An attempt ended; its token is fenced.")
ATTEMPT_OVERDUE = MessageType("attempt.overdue", AttemptState, "An attempt did not stop by its deadline.")
ATTEMPT_RELEASED = MessageType(
    "attempt.released", AttemptState, "An attempt's job is gone; its room is free."
)

SETUP_APPLIED = MessageType(
    "setup.applied", SetupState, "A new revision of the set-up file is in force.", operators_only=True
)
COMMAND_REJECTED = MessageType(
    "command.rejected", Rejection, "The scheduler refused a command.", operators_only=True
)

TOKEN_CREATED = MessageType("token.created", Token, "A token was issued.", operators_only=True)
TOKEN_REVOKED = MessageType("token.revoked", Token, "A token stopped working.", operators_only=True)
MEMBER_UPDATED = MessageType(
    "member.updated", Member, "A user joined a team, or changed role in it.", operators_only=True
)
MEMBER_REMOVED = MessageType(
    "member.removed", Member, "A user left a team, and lost its tokens.", operators_only=True
)

METRICS_SUMMARIZED = MessageType(
    "metrics.summarized",
    TaskMetrics,
    "A task's latest metrics. It also follows new plots and samples of the machine.",
    operators_only=True,
)
SPAN_RECORDED = MessageType(
    "span.recorded", Span, "A stage of a journey began or ended.", operators_only=True
)

ENQUEUE_TASK = MessageType("task.enqueue", EnqueueTask, "Make a task and enqueue it.", "command")
ABORT_TASK = MessageType("task.abort", AbortTask, "Stop a task.", "command")
ENQUEUE_DRAFT = MessageType("draft.enqueue", EnqueueDraft, "Enqueue a task that exists.", "command")
PAUSE_TASK = MessageType(
    "task.pause", PauseTask, "End a task's attempt, and keep it queued until it is resumed.", "command"
)
RESUME_TASK = MessageType("task.resume", ResumeTask, "Let a paused task run again.", "command")
