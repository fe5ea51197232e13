"""Sweeps: a search over a base task's parameters, one trial for each setting."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from crossdock_proto.base import Contract, Id, Line, Name, new_id
from crossdock_proto.messages import MessageType
from crossdock_proto.runs import RunState, TaskId, Value, Values

MOST_TRIALS = 2000

Goal = Literal["min", "max"]
Method = Literal["grid", "random", "bayes"]
Bound = Annotated[int | float, Field(ge=-1e15, le=1e15)]


class Dimension(Contract):
    """What one parameter may be: one of `values`, or a number from `low` to `high`, both included."""

    values: list[Value] | None = Field(None, min_length=1, max_length=1000)
    low: Bound | None = None
    high: Bound | None = None
    step: Annotated[int | float, Field(gt=0, le=1e15)] | None = None
    log: bool = False
    """Each factor of ten is as likely as the next."""
    integer: bool | None = None
    """Default: the type that the script declared or, if it has not run, whether the numbers here are whole."""

    @model_validator(mode="after")
    def _is_a_list_or_a_range(self) -> Self:
        if self.values is not None:
            if self.log or {self.low, self.high, self.step, self.integer} != {None}:
                raise ValueError("give either values or a range, not both")
        elif self.low is None or self.high is None:
            raise ValueError("give values, or a range's low and high")
        elif self.low >= self.high:
            raise ValueError(f"low, {self.low}, must be below high, {self.high}")
        elif self.log and (self.low <= 0 or self.step):
            raise ValueError("a logarithmic range lies above 0, and has no step")
        return self


class EarlyStop(Contract):
    """Stops a trial whose best so far is worse than the median of the other trials' at the same step."""

    metric: Line | None = None
    """The series to watch. Default: the objective."""
    goal: Goal | None = None
    """Default: the sweep's."""
    after_step: int | None = Field(None, ge=0, lt=2**63)
    """No trial is judged before this step. Default: a quarter of the longest completed trial, once there is one."""
    peers: int = Field(3, ge=1, le=100)
    """How many other trials must have come as far."""


class NewSweep(Contract):
    id: Id = Field(default_factory=new_id)
    name: Name | None = None
    """Default: the base task's, as is `project`."""
    project: Name | None = None
    base_task_id: TaskId
    """Each trial runs a clone of this task, as it was when the sweep started."""
    space: dict[Name, Dimension] = Field(min_length=1, max_length=100)
    """By `Section/name`."""
    parameters: Values = Field(default_factory=dict)
    """New values for other parameters, the same in every trial."""
    objective: Annotated[Line, Field(min_length=1)]
    """A single value's name, or a series as `title/series`, whose last value counts."""
    goal: Goal = "min"
    method: Method = "bayes"
    max_trials: int | None = Field(None, ge=1, le=MOST_TRIALS)
    """Default: the whole of a grid, and otherwise 20."""
    parallel: int = Field(2, ge=1, le=500)
    """How many trials may be unfinished at once."""
    queues: list[Name] = Field(min_length=1, max_length=20)
    early_stop: EarlyStop | None = Field(default_factory=EarlyStop)
    """Null lets every trial run to its end."""
    seed: int | None = Field(None, ge=0, lt=2**31)
    """Default: a random one."""


class TrialStatus(StrEnum):
    QUEUED = "queued"
    PENDING = "pending"
    RUNNING = "running"
    COMPLETED = "completed"
    STOPPED = "stopped"
    """Early, since it was doing poorly."""
    FAILED = "failed"
    ABORTED = "aborted"

    @property
    def ended(self) -> bool:
        return self not in (TrialStatus.QUEUED, TrialStatus.PENDING, TrialStatus.RUNNING)


class TrialFacts(Contract):
    number: int
    """From 1."""
    status: TrialStatus = TrialStatus.QUEUED
    reason: str | None = None
    """Why it waits, or why it did not complete."""
    queue: str
    task_id: Id | None = None
    value: float | None = None
    """Of the objective, once it has ended."""
    started_at: datetime | None = None
    ended_at: datetime | None = None


class Trial(TrialFacts):
    parameters: dict[str, JsonValue]


class TrialState(TrialFacts):
    sweep_id: Id
    sweep: str
    """Its name."""
    version: int
    """The sweep's."""
    team: str
    project: str


class SweepState(RunState):
    """A sweep without its trials and its space."""

    base_task_id: Id
    objective: str
    goal: Goal
    method: Method
    max_trials: int
    best: TrialFacts | None = None
    """Of the trials that have completed."""
    warning: str | None = None


class Sweep(SweepState):
    definition: NewSweep
    """With its defaults filled in."""
    trials: list[Trial]


SWEEP_STARTED = MessageType("sweep.started", SweepState, "A sweep was checked, and began.")
SWEEP_COMPLETED = MessageType(
    "sweep.completed", SweepState, "A sweep's trials have ended, and it has a best one."
)
SWEEP_FAILED = MessageType("sweep.failed", SweepState, "A sweep ended with no trial completed.")
SWEEP_ABORTED = MessageType("sweep.aborted", SweepState, "A sweep was stopped on request.")

TRIAL_COMPLETED = MessageType("trial.completed", TrialState, "A trial ran to its end, and has a value.")
TRIAL_STOPPED = MessageType("trial.stopped", TrialState, "A trial was stopped early, as a poor one.")
TRIAL_FAILED = MessageType("trial.failed", TrialState, "A trial's task failed, or reported no objective.")
TRIAL_ABORTED = MessageType("trial.aborted", TrialState, "A trial was stopped on request, or its sweep was.")
