"""What every kind of cluster in the set-up file has, and the plain host."""

from typing import Annotated, Literal

from pydantic import Field

from crossdock_proto.base import Contract, Digits, Line, Slug, Text, VariableName
from crossdock_proto.resources import Quota

Variables = Annotated[dict[VariableName, Annotated[Text, Digits]], Field(max_length=500)]


class ClusterBase(Contract):
    capacity: Quota = Field(default_factory=Quota)
    """What Crossdock may use of the cluster. CPUs and memory are unlimited unless stated; GPUs are none."""
    drained: bool = False
    """It gets no new work. What runs there goes on."""
    gateway_url: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None
    """The gateway's address as the nodes reach it. Default: its public address."""
    ca_file: Line | None = None
    """A private certificate authority for that address: a PEM file, as a path on the nodes."""
    python: Line = "python3"
    """Python 3.9 or later on the nodes."""
    env: Variables = Field(default_factory=dict)
    """Variables for every job, such as a proxy or a package mirror."""
    mount_namespaces: bool = True
    """On Slurm or a host: a job may make one, to show a volume at another full path or read-only."""
    external: bool = False
    """Its launcher runs elsewhere, with the file from `crossdock cluster join`."""


class HostCluster(ClusterBase):
    kind: Literal["host"]
    workdir: Line | None = None
    """For jobs and caches. Default: the launcher's own folder."""
    node_address: Line = "127.0.0.1"
    """Where the router reaches replicas on this host."""


class TargetBase(Contract):
    cluster: Slug
    gpu_type: Slug | None = None
    """Which of the cluster's `gpu_types` this target's template gives. Default: its only one."""
    env: Variables = Field(default_factory=dict)
    """Variables for this queue's jobs there."""
