"""Deals the tests out to the two processes of `make test`.

Slurm, Kubernetes and Debian's packages exist once on a machine, and tests drain, stop and reconfigure them, so
all that touch them run in one lane. Any other folder runs whole in either, since its tests share fixtures.
"""

import itertools
import os
import secrets
import socket
from contextlib import suppress
from pathlib import Path

import pytest

LABS = "labs"
_TESTS = Path(__file__).parents[1]
_LAB_FOLDERS = {"backends", "groups", "kubernetes", "recovery", "slurm"}
_LAB_FIXTURES = {"k8s_lab", "slurm_lab"}


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    lanes = {item: _lane(item) for item in items}
    for item, lane in lanes.items():
        item.add_marker(pytest.mark.xdist_group(lane))
    items.sort(key=lambda item: lanes[item] != LABS)  # The longest lane must begin first.


def _lane(item):
    folder = item.path.relative_to(_TESTS).parts[0]
    uses_a_lab = folder in _LAB_FOLDERS or _LAB_FIXTURES.intersection(item.fixturenames)
    return LABS if uses_a_lab or item.get_closest_marker(LABS) else folder


def _free_ports():
    """`crossdock up` picks its ports seconds before it binds them, so two that start together could pick the same."""
    lane = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    share = range(10_000 + lane % 4, 15_000, 4)
    for port in itertools.islice(itertools.cycle(share), secrets.randbelow(len(share)), None):
        with suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            yield port


PORTS = _free_ports()
