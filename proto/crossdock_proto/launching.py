"""A launcher's list of work."""

from typing import Literal

from pydantic import Field

from crossdock_proto.attempts import JobState, Outcome
from crossdock_proto.base import Contract, Id
from crossdock_proto.groups import Launcher
from crossdock_proto.resources import Resources
from crossdock_proto.setup import Cluster, Target
from crossdock_proto.volumes import Mount

News = Literal["attempts", "all"]
"""What has changed in a launcher's list: attempts that need action, or anything."""
NEWS_PULSE = 10
"""The most seconds for which the stream of news stays silent."""


class Assignment(Contract):
    """An attempt that holds room on a cluster."""

    attempt_id: Id
    task_id: Id
    team: str
    user: str
    wanted: Literal["run", "gone"]
    token: str
    target: Target
    resources: Resources
    """On each node. `cpu` is always stated."""
    nodes: int = 1
    launcher: Launcher | None = None
    processes: int | None = None
    """As the task states them. The runner starts the processes, so a job has one runner on each node."""
    replica: bool = False
    """It serves an endpoint: the router connects to it, and nothing else need."""
    volumes: list[Mount] = Field(default_factory=list)
    queue_resources: Resources = Field(default_factory=Resources)
    """The queue's default shape, which the target's own directives were written for."""
    time_limit: float | None
    grace: float = 120
    """Seconds that the task needs between a warning and its end, to save a checkpoint."""
    patience: float
    start_deadline: float = 3600
    """Seconds for fetching the code and building the environment."""
    image: str | None
    """The task's own, which replaces the target's."""
    traceparent: str | None = None
    """Of the span that its submission belongs under, until it has a job."""
    claimed: bool
    outcome: Outcome | None = None
    job: str | None
    job_state: JobState | None
    job_reason: str | None


class ClusterWork(Contract):
    name: str
    cluster: Cluster
    assignments: list[Assignment]


class Work(Contract):
    installation: str
    """Eight hex digits that tell this installation's jobs from another's on a shared cluster."""
    clusters: list[ClusterWork]
