"""The platform team's set-up file: clusters, queues and teams."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from crossdock_proto.base import Contract, Id, Line, Name, Slug, Text
from crossdock_proto.clusters import HostCluster, TargetBase
from crossdock_proto.engines import Engine
from crossdock_proto.kubernetes import KubernetesCluster, KubernetesTarget
from crossdock_proto.resources import Duration, Quota, Resources
from crossdock_proto.single_sign_on import SingleSignOn
from crossdock_proto.slurm import SlurmCluster, SlurmTarget
from crossdock_proto.volumes import Volume

Cluster = Annotated[HostCluster | SlurmCluster | KubernetesCluster, Field(discriminator="kind")]


class Target(SlurmTarget, KubernetesTarget, TargetBase):
    """A cluster that may serve a queue, with the template to use there."""


def in_container(cluster: Cluster, target: Target, own_image: bool) -> bool:
    """Whether the job's launcher, and not its runner, mounts the volumes."""
    if cluster.kind == "slurm":
        return cluster.runs_in_container(target, own_image)
    return cluster.kind == "kubernetes"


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
    spill_after: Duration = 300
    """How long a cluster may leave a task pending before it is moved to a later target that has room."""
    start_deadline: Duration = 3600
    """How long a task that has a node may take to pull its image, fetch its code and build its environment."""
    preemptible: bool = True
    """If false, Crossdock never preempts its tasks, and they run only within their team's guarantee."""
    grace: Annotated[Duration, Field(le=86400)] = 120
    """How long a task has to save, from the warning of a preemption, a time limit or an eviction."""
    fault_retries: int = Field(20, ge=0, le=1000)
    """How often a task is requeued after faults of the infrastructure."""


class Budget(Contract):
    gpu_hours: float = Field(ge=0, le=1e9)
    period: Literal["day", "week", "month"] = "month"
    """By the calendar, in UTC. A week begins on Monday."""


class Team(Contract):
    queues: list[Name] = Field(default_factory=list)
    guaranteed: Quota = Field(default_factory=Quota)
    """What it gets on demand, over all clusters together. While idle it is lent to others."""
    limit: Quota = Field(default_factory=Quota)
    """The most that it may hold at once."""
    user_limit: Quota = Field(default_factory=Quota)
    """The most that each of its members may hold at once."""
    weight: float = Field(1, ge=1e-6, le=1e6)
    """Its share of the room beyond the guarantees."""
    budget: Budget | None = None
    """Once it is spent, none of the team's GPU tasks starts until the next period."""
    volumes: dict[Slug, Volume] = Field(default_factory=dict, max_length=1000)
    """The storage that its tasks may ask for, by name."""


class Setup(Contract):
    version: Literal[1] = 1
    """The version of this file's format."""
    clusters: dict[Slug, Cluster] = Field(default_factory=dict, max_length=1000)
    queues: dict[Name, Queue] = Field(default_factory=dict, max_length=10_000)
    teams: dict[Slug, Team] = Field(default_factory=dict, max_length=10_000)
    engines: dict[Slug, Engine] = Field(default_factory=dict, max_length=100)
    """More engines for every team's endpoints, each named by its key. One can replace a built-in one."""
    usage_half_life: Annotated[Duration, Field(ge=1)] = 86400
    """How fast past use is forgotten when spare room is shared."""
    single_sign_on: SingleSignOn = Field(default_factory=SingleSignOn)
    """Which of the identity provider's groups belong to which teams."""


class SetupFile(Contract):
    text: Text
    """The file as it was written, in YAML or JSON."""
    dry_run: bool = False
    """Check it and tell what it would change, but change nothing."""


class AppliedSetup(Contract):
    revision: int
    setup: Setup
    applied_by: str
    applied_at: datetime


class SetupText(Contract):
    revision: int
    text: str
    applied_by: str
    applied_at: datetime


class SetupChange(Contract):
    path: list[str | int]
    before: str | None
    """As it might be written in the file. Null if it was not there, and `after` likewise."""
    after: str | None


class SetupResult(AppliedSetup):
    """What is in force after a file was sent. After a dry run that is the same as before."""

    changes: list[SetupChange]
    warnings: list[str]


class FreeRoom(Contract):
    """What the caller could take just now, within the clusters' capacity and their own and their team's limits."""

    tasks: int | None
    """How many more tasks of the queue's shape fit. Null if nothing bounds that, and `cpu` and `memory` likewise."""
    gpu: float
    cpu: float | None
    memory: int | None
    reason: str | None
    """Why no such task fits."""


class QueueRoom(FreeRoom):
    """Over all the queue's clusters. Tasks that wait already may take it first."""

    by_cluster: dict[str, FreeRoom]
    """For a task that is confined to one. They share the limits, so they may add up to more."""
    preempts: bool
    """None fits, but the team's guarantee would have room freed for one."""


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
    """Of the caller's team unless all were asked for, as is `active`."""
    active: int
    room: QueueRoom | None = None
    """Null if the queue is not granted to the caller's team, or from a release that does not count it."""
    max_time_limit: float | None = None
    """The most that a task may ask for. `time_limit` is the default."""
    preemptible: bool = True
    grace: float | None = None
    """Seconds that a task has to save, once it is warned."""


class ClusterView(Contract):
    name: str
    kind: str
    capacity: Quota
    used: Resources
    drained: bool
    seen_at: datetime | None
    """When its launcher last reported."""
    problem: str | None
    silent: bool = False
    """Its launcher has never reported, or not for 45 s, so it gets no new work."""
    launcher_version: str | None = None
