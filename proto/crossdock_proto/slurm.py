"""Slurm in the set-up file."""

from typing import Literal

from crossdock_proto.base import Contract
from crossdock_proto.clusters import ClusterBase


class SlurmCluster(ClusterBase):
    kind: Literal["slurm"]


class SlurmTarget(Contract):
    """The fields of a queue's target that only a Slurm cluster takes."""
