"""Holds a server to the memory and processor time that docs/limits.md states."""

import resource
from contextlib import contextmanager

import psutil

from crossdock_embedded.home import Home
from tests.api.records import Records
from tests.limits.page import MEMORY, SECONDS


def cap(pid):
    process = psutil.Process(pid)
    used = int(sum(process.cpu_times()[:2]))
    process.rlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    process.rlimit(resource.RLIMIT_CPU, (used + SECONDS, resource.RLIM_INFINITY))


@contextmanager
def capped_records(site):
    """While the one process that holds all services is capped."""
    cap(Home(site.stack.home).occupant())
    yield Records(site)
    assert site.stack.api.get("/whoami")["operator"]
