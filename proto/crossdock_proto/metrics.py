"""A task's scalars and console, as they are read back. docs/tracking.md has the format of a batch."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from crossdock_proto.base import Contract, Id
from crossdock_proto.tasks import Figure, SeriesSummary

Stream = Literal["stdout", "stderr", "crossdock"]


class ConsoleLine(Contract):
    number: int
    """Counts the task's lines from 1, in the order in which they arrived."""
    attempt: int
    node: int
    """The node's rank in its attempt."""
    nodes: int = 1
    """How many nodes its attempt has."""
    stream: Stream
    time: int
    """Milliseconds since 1970, by the node's clock."""
    text: str
    end: Literal["\n", "", "\r"]
    """The line is whole, the stream's next entry continues it, or that entry draws over it."""


class ConsolePage(Contract):
    task_id: Id
    lines: list[ConsoleLine]
    after: int
    """Pass as `after` for the next page."""
    total: int
    """The number of the task's latest line."""
    first: int = 1
    """The number of its earliest line that is still kept."""
    ended: bool
    """The task had ended before this page was read."""
    expired_at: datetime | None = None
    """When retention last deleted the console. A line that says so stands in for those that went."""


class AttemptStep(Contract):
    attempt: int
    step: int


class Curve(Contract):
    """A series' points by rising step. A long one goes on in the next page."""

    title: str
    series: str
    steps: list[int]
    values: list[Figure]
    times: list[int] | None = None
    """Milliseconds since 1970, if they were asked for."""
    starts: list[AttemptStep]
    """Where each attempt that reported the series begins in it."""


class SeriesState(SeriesSummary):
    """`last` is the value at `step`, the highest of the latest attempt to report. `min` and `max` pass over NaN."""

    title: str
    series: str
    step: int
    points: int
    starts: list[AttemptStep]
    """Where each attempt that reported the series begins in it."""


class Metrics(Contract):
    task_id: Id
    series: list[SeriesState] = Field(default_factory=list)
    values: dict[str, Figure] = Field(default_factory=dict)
    """The single values, by name."""
    resumed: list[AttemptStep] = Field(default_factory=list)
    """The attempts that took up a checkpoint, each with that checkpoint's step."""
