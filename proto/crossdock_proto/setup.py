"""The platform team's set-up file: clusters, queues and teams."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from crossdock_proto.base import Contract, Id, Line, Name, Slug, Text
from crossdock_proto.clusters import HostCluster, TargetBase
from crossdock_proto.kubernetes import KubernetesCluster, KubernetesTarget
from crossdock_proto.resources import Duration, Resources
from crossdock_proto.slurm import SlurmCluster, SlurmTarget

Cluster = Annotated[HostCluster | SlurmCluster | KubernetesCluster, Field(discriminator="kind")]


class Target(SlurmTarget, KubernetesTarget, TargetBase):
    """A cluster that may serve a queue, with the template to use there."""


class Queue(Contract):
    description: Line = ""
    resources: Resources = Field(default_factory=Resources)
    """The default shape of its tasks. With no `cpu`, one."""
    maximum: Resources = Field(default_factory=Resources)
    """The most that a task may ask for. Where it is silent, the clusters' capacity is the bound."""
    time_limit: Duration | None = None
    """The default, and the most that a task may ask for unless `max_time_limit` is set."""
    max_time_limit: Duration | None = None
    targets: list[Target] = Field(min_length=1, max_length=50)
    """Tried in order."""


class Team(Contract):
    queues: list[Name] = Field(default_factory=list)
    guaranteed: Resources = Field(default_factory=Resources)
    """Recorded, not enforced."""
    limit: Resources = Field(default_factory=Resources)
    """Recorded, not enforced."""
    weight: float = Field(1, gt=0)
    """Recorded, not enforced."""


class Setup(Contract):
    version: Literal[1] = 1
    """The version of this file's format."""
    clusters: dict[Slug, Cluster] = Field(default_factory=dict, max_length=1000)
    queues: dict[Name, Queue] = Field(default_factory=dict, max_length=10_000)
    teams: dict[Slug, Team] = Field(default_factory=dict, max_length=10_000)


class SetupFile(Contract):
    text: Text
    """The file as it was written, in YAML or JSON."""


class AppliedSetup(Contract):
    revision: int
    setup: Setup
    applied_by: str
    applied_at: datetime
    warnings: list[str] = Field(default_factory=list)


class QueueView(Contract):
    """A queue as its users see it."""

    id: Id
    name: str
    description: str
    resources: Resources
    maximum: Resources
    time_limit: float | None
    clusters: list[str]
    queued: int
    """Of the caller's team, as is `active`."""
    active: int


class ClusterView(Contract):
    name: str
    kind: str
    capacity: Resources
    used: Resources
    seen_at: datetime | None
    """When its launcher last reported."""
    problem: str | None
