"""Attempts, and what a runner and the scheduler say to each other about one."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from crossdock_proto.base import Contract, Id, Line, Name, Text, new_id
from crossdock_proto.code import Code, Parameters, Pins
from crossdock_proto.groups import Meeting
from crossdock_proto.resources import MOST_NODES, Resources


class Cause(StrEnum):
    EXIT_CODE = "exit_code"
    OUT_OF_MEMORY = "out_of_memory"
    GPU_OUT_OF_MEMORY = "gpu_out_of_memory"
    TIME_LIMIT = "time_limit"
    PREEMPTED = "preempted"
    WITHDRAWN = "withdrawn"
    """Its cluster left it pending, and the queue's next target had room."""
    PAUSED = "paused"
    """It waited for a pipeline or sweep that needed its room, and runs again when that has ended."""
    NODE_LOST = "node_lost"
    RENDEZVOUS = "rendezvous"
    """Its nodes or processes did not all meet in time."""
    IMAGE = "image"
    CODE = "code"
    ENVIRONMENT = "environment"
    VOLUME = "volume"
    """One of its volumes is missing on the node, or cannot be shown at its path."""
    CHECKPOINT = "checkpoint"
    """Its checkpoints cannot be restored, or their folder or volume cannot be used."""
    NO_OUTPUT = "no_output"
    """The command ended well, but left no model at the task's `output_model`."""
    RUNNER = "runner"
    """The job could not start the runner: no Python, no scratch space, or no route back."""
    REJECTED = "rejected"
    KILLED = "killed"
    """A run on the user's own machine whose process, or the machine, died before it could record its end."""
    LOST = "lost"


class Failure(Contract):
    cause: Cause | Name = Field(union_mode="left_to_right")
    """Later releases may add causes."""
    message: Line
    remedy: Line | None = None
    exit_code: int | None = None
    rank: int | None = None
    """In a task of several processes: the one that failed first, if that is known."""
    node_rank: int | None = None
    """In a task of several nodes: where the trouble began."""
    last_lines: list[Line] = Field(default_factory=list, max_length=200)


class Outcome(StrEnum):
    COMPLETED = "completed"
    FAILED = "failed"
    ABORTED = "aborted"
    REQUEUED = "requeued"
    """It ended early, as its `failure` tells, and its task went back to the queue. Only the scheduler says so."""
    HANDED_OVER = "handed_over"
    """A run on the user's machine that ended in `execute_remotely`."""


class JobState(StrEnum):
    WAITING = "waiting"
    STARTING = "starting"
    """It has a node, which is making ready: pulling the image, mounting volumes, booting."""
    RUNNING = "running"
    ENDED = "ended"
    """Nothing of it runs any more: it finished, was refused, or is gone."""


class Attempt(Contract):
    id: Id
    number: int
    queue: str | None = None
    cluster: str | None = None
    """Null for a run on the user's own machine."""
    resources: Resources = Field(default_factory=Resources)
    """On each node."""
    nodes: int = 1
    gpu_type: str | None = None
    time_limit: float | None = None
    job: str | None = None
    """The cluster's id for it."""
    job_state: JobState | None = None
    job_reason: str | None = None
    node: str | None = None
    outcome: Outcome | None = None
    failure: Failure | None = None
    created_at: datetime
    started_at: datetime | None = None
    """When a runner claimed it."""
    checkpoint_step: int | None = None
    """Of the last checkpoint that this attempt saved, as is `checkpointed_at`."""
    checkpointed_at: datetime | None = None
    stop_by: datetime | None = None
    """When its job is killed, if it has not stopped by itself."""
    ended_at: datetime | None = None
    released_at: datetime | None = None
    """When the cluster confirmed that the job is gone. It holds its room until then."""


class Leaving(Contract):
    """A replica still runs, but should get a successor."""

    reason: Line
    by: datetime | None = None
    """When it is stopped, unless its cluster does that sooner. Null on a drained cluster, where it may run on."""


class Rendered(Contract):
    """The batch script or manifest that an attempt's launcher submitted."""

    text: str | None


class Claim(Contract):
    claimant: Id
    """Chosen by the runner, so that it can repeat its own claim while a second runner is refused."""
    node: Line
    meeting: Meeting | None = None
    """For a task of several nodes."""


class NewLocalRun(Contract):
    id: Id = Field(default_factory=new_id)
    node: Line
    age: float = Field(0, ge=0, le=1e9)
    """Seconds since it began, for a run that was recorded with no connection."""


class Wanted(Contract):
    """The answer to a runner's long poll."""

    state: Literal["run", "yield", "stop"]
    """With `yield` it is being preempted: it should save a checkpoint, and end with the cause `preempted`."""
    grace: float = 0
    """Seconds until SIGKILL: from SIGTERM for `stop`, and from now, uploads included, for `yield`."""
    reason: str = ""
    """With `stop`, `lost` says that nobody asked for it: the attempt was given up for its silence."""


Stage = Literal["code", "environment", "run", "finish"]


class StageStart(Contract):
    stage: Stage
    age: float = Field(ge=0, le=1e9)
    """Seconds since it began. A node's clock may be wrong, so no time of day is sent."""


class CheckpointMark(Contract):
    step: int = Field(ge=0, lt=2**63)
    age: float = Field(ge=0, le=1e9)
    """Seconds since the script handed it over."""


class WarningMark(Contract):
    reason: Line
    left: float = Field(ge=0, le=1e9)
    """Seconds until the runner stops the command."""


class Progress(Contract):
    """What a runner has learnt so far. Sending the same again changes nothing."""

    stages: list[StageStart] = Field(default_factory=list, max_length=10)
    code: Code | None = None
    """Only the fields that are set are taken."""
    resolved: Pins | None = None
    checkpoint: CheckpointMark | None = None
    """The last that this attempt has saved whole."""
    warning: WarningMark | None = None
    """The attempt must end soon. Of a time limit or a signal from the cluster, only the runner knows."""
    parameters: Parameters = Field(default_factory=dict)
    """Those that the script has read, with the values that it got."""


class End(Progress):
    outcome: Outcome
    failure: Failure | None = None
    interrupted: bool = False
    """The cluster signalled the runner. Only the launcher can tell why, so its report ends the attempt."""
    age: float = Field(0, ge=0, le=1e9)
    """Seconds since the end."""


class Standing(Contract):
    """What another service must know to judge a request made with an attempt's token."""

    attempt_id: Id
    task_id: Id
    team: str
    project: str = ""
    number: int
    local: bool = False
    """It runs on its user's own machine."""
    ended_at: datetime | None
    secrets: list[str]
    traceparent: str
    """Of the span that its uploads belong under."""


class JobReport(Contract):
    """What a launcher sees of one attempt's job."""

    attempt_id: Id
    state: JobState
    job: Line | None = None
    reason: Line | None = None
    pulling: bool = False
    """It is `starting` because its node pulls the image."""
    failure: Failure | None = None
    """What it means if the runner has not reported the end itself. Before `ended`, that the job is hopeless."""
    rendered: Text | None = None


class ClusterReport(Contract):
    """Sent until the scheduler's list agrees, so one that is lost or repeated does no harm."""

    jobs: Annotated[list[JobReport], Field(max_length=1000)] = Field(default_factory=list)
    problem: Line | None = None
    """Why the cluster cannot be read just now."""
    most_nodes: int = Field(1, ge=1, le=MOST_NODES)
    """The most that this launcher can start for one task."""
    version: Annotated[str, Field(pattern=r"^[A-Za-z0-9.+!-]{1,50}$")] | None = None
    """The launcher's release of Crossdock."""
    launcher: Name | None = None
    """As it named itself when it fetched its list. The report is passed over if another serves the cluster now."""
    parting: bool = False
    """The launcher is stopping, and another may take the cluster at once."""
