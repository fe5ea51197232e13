"""Kubernetes in the set-up file."""

from typing import Literal

from crossdock_proto.base import Contract
from crossdock_proto.clusters import ClusterBase


class KubernetesCluster(ClusterBase):
    kind: Literal["kubernetes"]


class KubernetesTarget(Contract):
    """The fields of a queue's target that only a Kubernetes cluster takes."""
