"""The settings that join the services of an embedded installation."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence

from crossdock_chassis.settings import PREFIX, variable
from crossdock_embedded.addresses import State
from crossdock_embedded.home import Home
from crossdock_proto.clusters import HostCluster
from crossdock_proto.resources import Quota

_FEWEST_CPUS = 4
"""A small laptop still has room for an endpoint and a few tasks; the system shares its cores among them."""


def environments(home: Home, state: State, services: Sequence[str]) -> dict[str, dict[str, str]]:
    """Each service's variables. Settings in our own environment, such as a file store, reach them all."""
    shared = {
        "database_url": state.database_url,
        "ca_file": state.ca_file or "",
        "keys_dir": str(home.path / "keys"),
        **{f"{service}_url": state.url(service) for service in services},
    }
    own = {
        "gateway": {"operator_token": state.operator_token},
        "scheduler": {"local_cluster": this_machine().model_dump_json(exclude_unset=True)},
    }
    public = {
        variable("public_url"): state.url("gateway"),
        variable("router_url"): state.url("inference-router"),
    }
    inherited = public | {name: value for name, value in os.environ.items() if name.startswith(PREFIX)}
    result = {}
    for service in services:
        tls = state.tls_of(service)
        place = {
            "nats_url": state.nats_url_of(service),
            "host": state.host_of(service),
            "tls_cert_file": str(tls.cert) if tls else "",
            "tls_key_file": str(tls.key) if tls else "",
            "port": str(state.ports[service]),
            "data_dir": str(home.folder("data", service)),
        }
        settings = shared | place | own.get(service, {})
        result[service] = inherited | {variable(name): value for name, value in settings.items()}
    return result


def spread_prometheus_ports(environments: dict[str, dict[str, str]]) -> None:
    """Separate processes cannot share a port, so they take those that follow it."""
    name = variable("prometheus_port")
    for offset, environment in enumerate(environments.values()):
        if environment.get(name, "").isdecimal():
            environment[name] = str(int(environment[name]) + offset)


def this_machine() -> HostCluster:
    capacity = Quota(cpu=max(os.cpu_count() or 1, _FEWEST_CPUS), gpu=_count_gpus() or None)
    return HostCluster(kind="host", capacity=capacity, python=sys.executable)


def _count_gpus() -> int:
    if not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True).stdout
    count = sum(line.startswith("GPU ") for line in listing.splitlines())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return count if visible is None else min(count, len(visible.replace(",", " ").split()))
