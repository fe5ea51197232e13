"""Strikes, and starts again what was struck. A fault that is not seen to take effect raises."""

import shutil
import signal
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import psutil

from crossdock_embedded import daemons
from crossdock_embedded.daemons import Daemon
from deploy.lab.chaos.clusters import Clusters
from deploy.lab.chaos.evidence import Strike
from deploy.lab.chaos.installation import Installation
from deploy.lab.chaos.plan import Fault, Kind
from deploy.lab.chaos.waiting import until
from deploy.lab.slurm import SlurmLab

_FORGOTTEN_JOB_SECONDS = 8
"""Until Slurm has killed the jobs that it forgot. A new job with the id of one drains its node."""


def strike(fault: Fault, installation: Installation, clusters: Clusters) -> Strike:
    """Returns once what was struck runs again. Nothing is done to help Crossdock recover."""
    began = time.time()
    if fault.kind == Kind.SSH:
        while not (count := installation.network.wait_for(clusters.ssh_link.cut(fault.seconds))):
            if time.time() - began > 180:
                raise TimeoutError("no submitter used the SSH link")
        what = f"{count} connections"
    else:
        what, outage = _outage(fault, installation, clusters)
        with outage:
            time.sleep(fault.seconds)
    if fault.target in installation.replicas:
        until(f"{fault.target} is ready again", lambda: installation.ready(fault.target))
    return Strike(fault=fault, what=what, began=began, ended=time.time())


def _outage(
    fault: Fault, installation: Installation, clusters: Clusters
) -> tuple[str, AbstractContextManager[object]]:
    nats = installation.nats
    match fault.kind:
        case Kind.KILL | Kind.FREEZE:
            leader = installation.leader(fault.target)
            return leader.name, _killed(leader) if fault.kind == Kind.KILL else _frozen(leader)
        case Kind.KILL_BOTH:
            return fault.target, _killed(*installation.replicas[fault.target])
        case Kind.POSTGRES_CRASH | Kind.POSTGRES_RESTART:
            return "postgres", _without_postgres(installation, crash=fault.kind == Kind.POSTGRES_CRASH)
        case Kind.S3:
            return "garage", installation.store.server.killed()
        case Kind.SLURMCTLD if clusters.hpc:
            return "slurmctld", _without_slurmctld(clusters.hpc)
        case Kind.NATS_NODE:
            until("the stream has a leader", nats.stream_leader)
            node = nats.stream_leader() or next(iter(nats.daemons))
            return node, _killed(nats.daemons[node])
        case Kind.JETSTREAM:
            until("the stream has a leader", nats.stream_leader)
            return "all three nodes", _without_jetstream(installation)
    raise ValueError(f"this run has nothing for the fault: {fault.kind}")


def _process(daemon: Daemon, number: int) -> psutil.Process:
    daemon.require_alive()
    process = daemons.send(daemon.home, daemon.name, number)
    if process is None:
        raise ProcessLookupError(f"{daemon.name} does not run")
    return process


@contextmanager
def _killed(*victims: Daemon) -> Iterator[None]:
    for process in [_process(each, signal.SIGKILL) for each in victims]:
        process.wait(30)
    yield
    for each in victims:
        each.start()


@contextmanager
def _frozen(victim: Daemon) -> Iterator[None]:
    process = _process(victim, signal.SIGSTOP)
    try:
        until(f"{victim.name} has stopped", lambda: process.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        process.resume()


@contextmanager
def _without_postgres(installation: Installation, *, crash: bool) -> Iterator[None]:
    daemon = installation.postgres.daemon
    if crash:
        server = _process(daemon, signal.SIGSTOP)  # So that it neither forks nor mends meanwhile.
        family = [*server.children(), server]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(family, 5)
    else:
        _process(daemon, signal.SIGINT).wait(60)
    until("Postgres has gone", daemon.died)
    yield
    daemon.start()
    installation.postgres.await_answer()


@contextmanager
def _without_slurmctld(hpc: SlurmLab) -> Iterator[None]:
    with hpc.without_controller():
        yield
    time.sleep(_FORGOTTEN_JOB_SECONDS)
    hpc.mend()


@contextmanager
def _without_jetstream(installation: Installation) -> Iterator[None]:
    with _killed(*installation.nats.daemons.values()):
        for node in installation.nats.daemons:
            shutil.rmtree(installation.nats.storage(node))
        yield
