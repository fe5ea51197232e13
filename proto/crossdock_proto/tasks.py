"""Tasks: what to run, and the record of running it."""

from datetime import datetime
from enum import StrEnum
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from crossdock_proto.attempts import Attempt, Failure, Leaving
from crossdock_proto.base import Contract, File, Id, Line, Name, Slug, Tags, Text, VariableName, new_id
from crossdock_proto.checkpoints import InnerPath, Keep, Marker, StopSignal, TaskPath, VolumePath
from crossdock_proto.code import Code, Container, Packages, Parameters
from crossdock_proto.datasets import DatasetInputs
from crossdock_proto.groups import MOST_PROCESSES, Launcher, Meeting
from crossdock_proto.inputs import ModelInputs, Occupant, require_apart
from crossdock_proto.resources import MOST_NODES, Duration, Resources
from crossdock_proto.volumes import Folder, VolumeUses


class TaskStatus(StrEnum):
    DRAFT = "draft"
    QUEUED = "queued"
    """Waits for Crossdock."""
    PENDING = "pending"
    """Waits for the cluster."""
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    ABORTED = "aborted"

    @property
    def ended(self) -> bool:
        return self in (TaskStatus.COMPLETED, TaskStatus.FAILED, TaskStatus.ABORTED)


class TaskType(StrEnum):
    TRAINING = "training"
    TESTING = "testing"
    INFERENCE = "inference"
    DATA_PROCESSING = "data_processing"
    APPLICATION = "application"
    MONITOR = "monitor"
    CONTROLLER = "controller"
    OPTIMIZER = "optimizer"
    SERVICE = "service"
    QC = "qc"
    CUSTOM = "custom"


REPLICA_TAG = "replica"


def is_replica(task_type: str, system_tags: list[str]) -> bool:
    """Whether a task serves an endpoint, and so takes connections from the router."""
    return task_type == TaskType.SERVICE and REPLICA_TAG in system_tags


def _not_reserved(name: str) -> str:
    if name.startswith("CROSSDOCK_"):
        raise ValueError(f"{name}: names that start with CROSSDOCK_ are Crossdock's own")
    return name


TaskVariable = Annotated[VariableName, AfterValidator(_not_reserved)]


class Configuration(Contract):
    """A named piece of free text, such as a whole YAML file."""

    value: Text
    type: Line = ""
    description: Line = ""


class Artifact(Contract):
    """An object that a task produced or took."""

    type: Line = "file"
    mode: Literal["input", "output"] = "output"
    file: File | None = None
    filename: Line = ""
    uri: Line = ""
    """Where the object is, when the file store does not hold it."""
    content_type: Line = ""
    preview: Text = ""
    metadata: dict[Name, Line] = Field(default_factory=dict, max_length=100)
    created_at: datetime | None = None


class ModelLink(Contract):
    name: Name
    id: Id


class TaskModels(Contract):
    input: list[ModelLink] = Field(default_factory=list, max_length=1000)
    output: list[ModelLink] = Field(default_factory=list, max_length=10_000)


Figure = float | Literal["NaN", "Infinity", "-Infinity"]
"""A reported number. JSON has no way to write the last three as numbers."""


class SeriesSummary(Contract):
    last: Figure
    min: Figure
    max: Figure


class MetricsSummary(Contract):
    """The latest of what a task has reported."""

    series: dict[str, dict[str, SeriesSummary]] = Field(default_factory=dict)
    """By title, then series."""
    values: dict[str, Figure] = Field(default_factory=dict)
    last_iteration: int | None = None


class TaskSpec(Contract):
    """What a user states about a task. A clone starts with all of it."""

    name: Name
    project: Name = "Default"
    """Slashes nest. A project is made when first named."""
    type: TaskType = TaskType.TRAINING
    comment: Text = ""
    tags: Tags = Field(default_factory=list)
    system_tags: Tags = Field(default_factory=list)
    parent: Id | None = None
    command: list[Text] = Field(default_factory=list, max_length=10_000)
    """Run with no shell, in the code's working directory. `python` is the environment's."""
    code: Code = Field(default_factory=Code)
    cwd: Folder | None = None
    """Run in this folder, with no `code`: a full path, or the name of one of its `volumes` and a path in that."""
    volumes: VolumeUses = Field(default_factory=list)
    """Its team's. It is placed only on a cluster that has them all."""
    inputs: dict[InnerPath, Artifact] = Field(default_factory=dict, max_length=5000)
    """Stored files and folders that the runner puts at these paths, from the working directory."""
    datasets: DatasetInputs = Field(default_factory=list)
    """The runner fetches these before the command starts."""
    input_models: ModelInputs = Field(default_factory=list)
    """Likewise, and they are recorded as its inputs."""
    packages: Packages = Field(default_factory=Packages)
    container: Container = Field(default_factory=Container)
    resources: Resources = Field(default_factory=Resources)
    """On each node. Amounts left out come from the queue."""
    nodes: int = Field(1, ge=1, le=MOST_NODES)
    """All are granted together, on one cluster."""
    launcher: Launcher | None = None
    """What starts the command's processes. With none, the command runs once on each node."""
    processes: int | None = Field(None, ge=1, le=MOST_PROCESSES)
    """On each node. Default: one for each GPU, or else one. With no `launcher`, it means `torchrun`."""
    rendezvous_timeout: Duration = 600
    """How long its nodes, and then its processes, wait for each other."""
    scalars_from: Literal["first", "all"] = "first"
    """Which ranks' scalars are kept: those of rank 0, or each rank's as series of their own."""
    time_limit: Duration | None = None
    """For each attempt."""
    priority: int = Field(0, ge=-1_000_000, le=1_000_000)
    """Within its team, a higher one goes first and may preempt a lower one."""
    preemptible: bool = True
    """If false, Crossdock never preempts it, and it runs only within its team's guarantee."""
    requeue: bool = True
    """If false it never runs twice: preemption or a fault of the infrastructure fails it."""
    retries: int = Field(0, ge=0, le=100)
    """How often it is run again after an error of its own."""
    checkpoint_dir: InnerPath | None = None
    """A folder that the runner restores before the command starts, and saves as it changes."""
    checkpoint_marker: Marker | None = None
    """The file that the command writes last in each save to `checkpoint_dir`. It may have `*` in it."""
    checkpoint_quiet: Duration = 5
    """With no marker: how long `checkpoint_dir` must stay unchanged before it counts as whole."""
    checkpoint_volume: VolumePath | None = None
    """A folder that all its nodes share. Its checkpoints stay there, and not in the store."""
    keep_checkpoints: Keep = 3
    output_model: TaskPath | None = None
    """A file or folder that the runner registers as a model when the command completes."""
    metrics_dirs: list[TaskPath] = Field(default_factory=list, max_length=20)
    """Folders whose TensorBoard event files and `metrics.csv` files become its scalars as they grow."""
    stop_signal: StopSignal | None = None
    """How the command is warned. Null means SIGTERM, unless it listens through the SDK."""
    patience: Duration = 900
    """How long the runner keeps trying to reach Crossdock, before the command starts and after it ends."""
    env: dict[TaskVariable, Text] = Field(default_factory=dict, max_length=500)
    secrets: list[TaskVariable] = Field(default_factory=list, max_length=100)
    """Team secrets, each given to the command as the variable of that name."""
    parameters: Parameters = Field(default_factory=dict)
    configuration: dict[Name, Configuration] = Field(default_factory=dict, max_length=200)
    output_uri: Line | None = None
    """Where models and artifacts go: `s3://bucket/path`, or null for the default store."""
    model_labels: dict[Name, int] = Field(default_factory=dict, max_length=100_000)
    model_design: Text = ""

    @property
    def cwd_volume(self) -> str | None:
        return self.cwd.partition("/")[0] or None if self.cwd else None

    @model_validator(mode="after")
    def _ray_counts_its_own(self) -> Self:
        if self.launcher == "ray" and self.processes:
            raise ValueError(
                "`processes` is for torchrun and mpi; under ray the script asks for its own workers"
            )
        return self

    @model_validator(mode="after")
    def _cwd_is_left_alone(self) -> Self:
        if self.cwd and (self.code.snapshot or self.code.repository):
            raise ValueError(
                "`cwd` runs code that is already there, so the task takes no snapshot or repository"
            )
        if self.cwd and self.checkpoint_dir:
            raise ValueError(
                "a resume would replace `checkpoint_dir`, and nothing in `cwd` is ever replaced; "
                "the folder lasts, so let the command resume from what it wrote there"
            )
        if self.cwd_volume and all(use.name != self.cwd_volume for use in self.volumes):
            raise ValueError(
                f'`cwd` "{self.cwd}" is not a full path, and starts with none of the task\'s volumes'
            )
        return self

    @model_validator(mode="after")
    def _data_lies_apart(self) -> Self:
        linked = [
            Occupant(f'the volume "{use.name}"', use.path or use.name)
            for use in self.volumes
            if use.path or use.name != self.cwd_volume
        ]
        models = [
            Occupant(f"the model {each.model_id}", each.path) for each in self.input_models if each.path
        ]
        if linked or models:
            others = [
                Occupant(f'the dataset "{each.name}"', each.path or each.name) for each in self.datasets
            ]
            others += [Occupant("an input", path) for path in self.inputs]
            others += [Occupant("`checkpoint_dir`", self.checkpoint_dir)] if self.checkpoint_dir else []
            require_apart([*linked, *models], others)
        for what, path in linked if self.output_model else ():
            if PurePosixPath(self.output_model or "") in PurePosixPath(path).parents:
                raise ValueError(f"{what} would lie in `output_model`, and be stored whole with the model")
        return self


class Task(TaskSpec):
    id: Id
    version: int
    """Grows with every change."""
    team: str
    user: str
    project_id: Id
    status: TaskStatus
    reason: str | None = None
    """Why it waits, or why it was stopped."""
    stage: str | None = None
    """What it is doing once it has a node: `image`, `start`, `code`, `environment`, `run` or `finish`."""
    leaving: Leaving | None = None
    failure: Failure | None = None
    warnings: list[str] = Field(default_factory=list)
    queue: str | None = None
    cluster: str | None = None
    """The one cluster among the queue's targets that it was confined to, if any."""
    attempts: list[Attempt] = Field(default_factory=list)
    metrics: MetricsSummary = Field(default_factory=MetricsSummary)
    models: TaskModels = Field(default_factory=TaskModels)
    artifacts: dict[Name, Artifact] = Field(default_factory=dict, max_length=10_000)
    runtime: dict[Name, JsonValue] = Field(default_factory=dict, max_length=1000)
    """Free facts about the run."""
    traceparent: str | None = None
    created_at: datetime
    updated_at: datetime
    enqueued_at: datetime | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None


class Enqueue(Contract):
    queue: Name
    cluster: Slug | None = None
    """Use only this one of the queue's targets."""


class NewTask(TaskSpec):
    id: Id = Field(default_factory=new_id)
    enqueue: Enqueue | None = None
    """Enqueue it in the same step. If that is refused, no task is made."""


class TaskEdit(Contract):
    """A change to a task. What it runs can change only in a draft or during a run on its owner's machine.

    On a cluster, the task's own attempt may still record its `parameters`, `configuration` and `model_*` fields.
    """

    patch: dict[str, Any] = Field(default_factory=dict)
    """A JSON Merge Patch (RFC 7386) over the task's stated fields, `runtime`, `artifacts` and `models`."""
    parameters: dict[Name, JsonValue] = Field(default_factory=dict)
    """New values by `Section/name`, checked against the recorded types."""


class CloneTask(TaskEdit):
    id: Id = Field(default_factory=new_id)
    enqueue: Enqueue | None = None


class Abort(Contract):
    reason: Line = ""


class Project(Contract):
    id: Id
    team: str
    name: Name
    description: Text = ""
    system_tags: Tags = Field(default_factory=list)
    output_uri: Line | None = None
    """The default for its new tasks."""
    created_at: datetime


class NewProject(Contract):
    id: Id = Field(default_factory=new_id)
    name: Name
    description: Text = ""
    system_tags: Tags = Field(default_factory=list)
    output_uri: Line | None = None


class ProjectEdit(Contract):
    """Fields that are left out stay as they are."""

    description: Text = ""
    system_tags: Tags = Field(default_factory=list)
    output_uri: Line | None = None


Obstacle = Literal["capacity", "limit", "user_limit", "guarantee", "budget", "cluster", "setup", "volume"]


class Why(Contract):
    """What a task waits for."""

    task_id: Id
    status: TaskStatus
    reason: str | None
    failure: Failure | None = None
    obstacles: list[Obstacle] = Field(default_factory=list)
    """What holds back a queued task, over all its targets."""
    held_by: list[Id] = Field(default_factory=list)
    """Its own team's tasks that hold some of the room that it lacks."""
    place: int | None = None
    """Among its team's tasks in its queue, from 1."""
    queued: int | None = None
    """How many of those there are."""
    teams_ahead: int | None = None
    """How many other teams have tasks that come before it for the same clusters."""
    cluster: str | None = None
    """Where it is placed."""
    cluster_reason: str | None = None
    """In that cluster's own words."""
    stage: str | None = None
    estimated_start: datetime | None = None
    """If every task runs to its time limit and no other arrives. Null when that cannot be known."""


class Claimed(Contract):
    """What the runner that won an attempt needs to run it."""

    task: Task
    resources: Resources
    time_limit: float | None
    grace: float
    """Seconds that the task has to save when it is warned."""
    start_deadline: float
    """Seconds left for fetching the code and building the environment."""
    traceparent: str


class Joined(Contract):
    """For the runner of any node but the first."""

    claimed: Claimed
    meeting: Meeting | None
    """Null until node 0 has claimed the attempt."""


class LocalRun(Contract):
    """An attempt on the caller's own machine."""

    task: Task
    token: str
