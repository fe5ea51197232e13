"""Workbenches: a program such as JupyterLab, run as a task and opened in a browser."""

from typing import Literal

from pydantic import Field

from crossdock_proto.base import Contract, Id, Name, Slug, Text, new_id
from crossdock_proto.code import Container
from crossdock_proto.resources import Duration, Resources
from crossdock_proto.tasks import TaskVariable
from crossdock_proto.volumes import VolumeUses


class WorkbenchOption(Contract):
    """A setting that a workbench may be given, as text."""

    type: Literal["string", "text", "volume"]
    """A line, several lines, or the name of a volume that the team can write to."""
    title: str
    help: str
    default: str | None = None


class WorkbenchProgram(Contract):
    name: Slug
    title: str
    description: str
    options: dict[str, WorkbenchOption]


class NewWorkbench(Contract):
    id: Id = Field(default_factory=new_id)
    """Of its task."""
    program: Name
    """A name from `/workbench-programs`."""
    name: Name | None = None
    """Default: the program's title."""
    queue: Name
    cluster: Slug | None = None
    """Use only this one of the queue's targets."""
    options: dict[Name, Text] = Field(default_factory=dict, max_length=100)
    """Those that the program declares."""
    volumes: VolumeUses = Field(default_factory=list)
    """This and the fields below are as a task's."""
    resources: Resources = Field(default_factory=Resources)
    time_limit: Duration | None = None
    container: Container = Field(default_factory=Container)
    env: dict[TaskVariable, Text] = Field(default_factory=dict, max_length=500)
    secrets: list[TaskVariable] = Field(default_factory=list, max_length=100)
