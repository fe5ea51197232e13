"""From `endpoint create` to active, and from a request at zero replicas to its answer, beside the bare engine."""

import http.client
import os
import random
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from benchmarks.first_line import BareJobs, spread
from benchmarks.installation import REQUIREMENT, Installation
from benchmarks.load import free_port
from crossdock import Endpoint, OutputModel, Task
from crossdock._api import new_id
from deploy.lab.slurm import SlurmLab

ROUNDS = {"host": 7, "slurm": 11, "kubernetes": 7}

_COLUMNS = (
    "On",
    "The engine alone, s",
    "Bare cluster, s",
    "Create to active, s",
    "Added to the engine, s",
    "Wake from zero, s",
)
_MODEL_BYTES = 256 * 2**20
_POLL_PERIOD = 0.01
_PATIENCE = 120
_ENGINE = """
import http.server, json, signal, sys

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.dumps(dict(choices=[dict(message=dict(content="Ready"))])).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
    do_POST = do_GET

signal.signal(signal.SIGTERM, lambda *_: sys.exit())
http.server.ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
"""

Bare = Callable[[], AbstractContextManager[tuple[str, int]]]
"""Starts the engine with no Crossdock, gives its address as soon as that is known, and stops it."""


def measure(installation: Installation) -> list[tuple[str, ...]]:
    folder = installation.scratch / "model"
    folder.mkdir()
    (folder / "engine.py").write_text(_ENGINE)
    (folder / "weights").write_bytes(os.urandom(_MODEL_BYTES))
    model = OutputModel(name="start")
    model.update_weights_package(weights_path=str(folder))
    cases: list[tuple[str, str, Bare | None]] = [("host", "a host", None)]
    if installation.hpc:
        cases.append(("slurm", "Slurm", partial(_in_a_batch_job, installation.hpc)))
    if installation.k8s:
        cases.append(
            ("kubernetes", "Kubernetes", partial(_in_a_pod, BareJobs(installation.k8s, installation.scratch)))
        )
    return [_COLUMNS, *(_compare(model.id, *case) for case in cases)]


def _compare(model_id: str, queue: str, label: str, on_cluster: Bare | None) -> tuple[str, ...]:
    pauses = random.Random(0)

    def after_a_pause(timed: Callable[[], float]) -> float:
        time.sleep(
            0.3 + pauses.random()
        )  # Keeps each side out of step with Slurm's scheduler and the kubelet.
        return timed()

    _create(model_id, queue)  # Warms the runner, the environment and the model.
    alone, bare, created, woken = [], [], [], []
    for _ in range(ROUNDS[queue]):
        alone.append(after_a_pause(partial(_until_healthy, _as_a_process)))
        bare += [after_a_pause(partial(_until_healthy, on_cluster))] if on_cluster else []
        created.append(after_a_pause(partial(_create, model_id, queue)))
        with _endpoint(model_id, queue, min_replicas=0, max_replicas=1, idle_after=1) as endpoint:
            _wait_until_idle(endpoint)
            woken.append(after_a_pause(partial(_wake, endpoint)))
    added = statistics.median(created) - statistics.median(alone)
    return label, spread(alone), spread(bare) if bare else "", spread(created), f"{added:.2f}", spread(woken)


@contextmanager
def _endpoint(model_id: str, queue: str, **scaling: int) -> Iterator[Endpoint]:
    engine = {"command": ["python", "{model_dir}/engine.py", "{host}", "{port}"], "requirements": REQUIREMENT}
    endpoint = Endpoint.create(model_id, queue=queue, engine=engine, **scaling)  # type: ignore[arg-type]
    try:
        yield endpoint
    finally:
        tasks = [each["task_id"] for each in Endpoint.get(endpoint.id).record["replicas"]]
        endpoint.delete()
        _wait_until_gone(tasks)


def _create(model_id: str, queue: str) -> float:
    began = time.monotonic()
    with _endpoint(model_id, queue) as endpoint:
        endpoint.wait(_PATIENCE)
        seconds = time.monotonic() - began
        endpoint.chat("Hello")  # Raises if `active` was said too soon.
    return seconds


def _wake(endpoint: Endpoint) -> float:
    began = time.monotonic()
    endpoint.chat("Hello")
    return time.monotonic() - began


def _wait_until_idle(endpoint: Endpoint) -> None:
    tasks: set[str] = set()

    def idle() -> bool:
        status = endpoint.status
        tasks.update(each["task_id"] for each in endpoint.record["replicas"])
        return status == "idle" and not endpoint.record["replicas"]

    _wait_until(idle, 0.1)
    _wait_until_gone(list(tasks))


def _wait_until_gone(task_ids: list[str]) -> None:
    """A job that is still stopping would slow the next start."""

    def gone(task_id: str) -> bool:
        task = Task.get_task(task_id).export_task()
        return bool(task["ended_at"]) and all(each["released_at"] for each in task["attempts"])

    _wait_until(lambda: all(map(gone, task_ids)), 0.2)


def _wait_until(condition: Callable[[], object], period: float = _POLL_PERIOD) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"a step of the benchmark took over {_PATIENCE} s")
        time.sleep(period)


def _until_healthy(start: Bare) -> float:
    def healthy() -> bool:
        connection = http.client.HTTPConnection(host, port, timeout=1)
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()

    began = time.monotonic()
    with start() as (host, port):
        _wait_until(healthy)
        return time.monotonic() - began


@contextmanager
def _as_a_process() -> Iterator[tuple[str, int]]:
    port = free_port()
    command = [sys.executable, "-c", _ENGINE, "127.0.0.1", str(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as engine:
        try:
            yield "127.0.0.1", port
        finally:
            engine.terminate()


@contextmanager
def _in_a_batch_job(lab: SlurmLab) -> Iterator[tuple[str, int]]:
    port = free_port()
    script = f"#!/bin/sh\nexec /usr/bin/python3 -c '{_ENGINE}' {lab.host} {port}\n"
    job = lab.run(
        "sbatch", "--parsable", f"--output={os.devnull}", f"--chdir={lab.home}", stdin=script
    ).strip()
    try:
        yield lab.host, port
    finally:
        lab.run("scancel", job)


@contextmanager
def _in_a_pod(jobs: BareJobs) -> Iterator[tuple[str, int]]:
    """The pod says its own address, since the kubelet reports that up to a second late."""
    name = f"bare-{new_id()}"
    with socket.create_server((jobs.lab.host_address, 0)) as listener:
        listener.settimeout(_PATIENCE)
        call_in = f"import socket; socket.create_connection({listener.getsockname()!r}).close()"
        jobs.create(name, ["python3", "-c", call_in + _ENGINE, "", "8000"], {})
        try:
            caller, (address, _) = listener.accept()
            caller.close()
            yield address, 8000
        finally:
            jobs.lab.kubectl("delete", "job", name, "--cascade=foreground")
