"""The command and variables that start a runner, the same on every kind of cluster."""

import json
from functools import cache
from pathlib import Path

from crossdock_launching.backend import Launch
from crossdock_proto.identity import Info
from crossdock_proto.launching import Assignment
from crossdock_proto.setup import Cluster, in_container


@cache
def _bootstrap() -> str:
    return Path(__file__).with_name("bootstrap.py").read_text()


def _volumes(assignment: Assignment, cluster: Cluster) -> str:
    """For the runner, which has only to mount those that still have a `path`."""
    mounted = in_container(cluster, assignment.target, bool(assignment.image))
    mounts = [
        {
            "name": each.name,
            "path": None if mounted else each.path,
            "at": each.at,
            "read_only": each.read_only,
        }
        for each in assignment.volumes
    ]
    return json.dumps({"mounts": mounts, "namespaces": cluster.mount_namespaces})


def describe(assignment: Assignment, cluster: Cluster, gateway: Info) -> Launch:
    env = {
        **cluster.env,
        **assignment.target.env,
        "CROSSDOCK_URL": cluster.gateway_url or gateway.url,
        "CROSSDOCK_RUNNER": gateway.runner,
        "CROSSDOCK_ATTEMPT_ID": assignment.attempt_id,
        "CROSSDOCK_PATIENCE": f"{assignment.patience:g}",
    }
    if assignment.nodes > 1:
        env["CROSSDOCK_NODES"] = str(assignment.nodes)
    if assignment.volumes:
        env["CROSSDOCK_VOLUMES"] = _volumes(assignment, cluster)
    if cluster.ca_file:
        env["CROSSDOCK_CA_FILE"] = cluster.ca_file
    elif gateway.authorities:
        env["CROSSDOCK_AUTHORITIES"] = gateway.authorities
    return Launch(assignment, [cluster.python, "-c", _bootstrap()], env)
