"""One installation for each kind of cluster, so that the same task of several nodes runs on each."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from crossdock._api import new_id
from crossdock._tracking.console_reading import console_lines
from deploy.lab import mirror
from deploy.lab.programs import LAB_DIR, debian
from tests.harness.stack import running_stack
from tests.harness.waiting import wait_until

MPI = ("openmpi-bin", "python3-mpi4py")
SMALL = {"resources": {"cpu": 0.05}, "maximum": {"cpu": 4}, "grace": 30}

_HOLDS_BACK = """#!/bin/sh
[ "$CROSSDOCK_NODE_RANK" != "$HELD_NODE" ] || exec sleep 600
exec /usr/bin/python3 "$@"
"""


class Site:
    """Its queues: `main`; and `without-0` and `without-1`, on which that node's runner never starts."""

    def __init__(self, kind, request):
        self.kind = kind
        self.lab = (
            None if kind == "host" else request.getfixturevalue({"slurm": "slurm_lab"}.get(kind, "k8s_lab"))
        )
        self.address = self.lab.host_address if kind == "kubernetes" else "127.0.0.1"

    def setup(self, env, folder):
        if self.kind == "host":
            main = {"kind": "host", "capacity": {"gpu": 4}, "python": "/usr/bin/python3", "env": env}
            main["python"] = main["python"] if os.path.exists(main["python"]) else sys.executable
        else:
            main = self.lab.cluster(env=self.lab.cluster().get("env", {}) | env)
        python, target = folder / "python", {}
        python.write_text(_HOLDS_BACK.replace("/usr/bin/python3", main.get("python", "python3")))
        python.chmod(0o755)
        if self.kind == "kubernetes":
            mount = {"name": "held", "mountPath": str(folder)}
            volume = {"name": "held", "hostPath": {"path": str(folder)}}
            target = {"pod": {"spec": {"volumes": [volume], "containers": [{"volumeMounts": [mount]}]}}}
        held = {
            f"without-{node}": SMALL
            | {"targets": [{"cluster": "held", "env": {"HELD_NODE": node}, **target}]}
            for node in (0, 1)
        }
        return {
            "clusters": {"main": main, "held": main | {"python": str(python)}},
            "queues": {"main": SMALL | {"targets": [{"cluster": "main"}]}, **held},
        }

    def mpi(self):
        """The fields that a task needs for Open MPI."""
        if self.kind == "kubernetes":
            return {"launcher": "mpi", "container": {"image": self.lab.image_with("mpi", *MPI)}}
        if not (shutil.which("apt-get") and os.geteuid() == 0):
            pytest.skip("Open MPI is installed from Debian, which needs root")
        debian(*MPI)
        return {"launcher": "mpi"}

    def needing(self, *requirements):
        mirror.stock(LAB_DIR / "wheels", *requirements)
        return {"packages": {"requirements": "\n".join(requirements)}}


class Run:
    def __init__(self, site, script, *arguments, queue="main", env=None, **fields):
        """`script` is the name of one in `scripts`, Python source, or a command's words."""
        self.stack, self.marker = site.stack, new_id()
        if isinstance(script, str):
            source = (
                (Path(__file__).parent / f"scripts/{script}.py").read_text()
                if script.isidentifier()
                else script
            )
            script = ["python", "-c", source, *map(str, arguments)]
        self.id = self.stack.submit(
            script, queue, env={"MARKER": self.marker, **(env or {})}, **{"nodes": 2, **fields}
        )

    def wait(self, *statuses, timeout=150):
        return self.stack.wait(self.id, *statuses, timeout=timeout)

    def failure(self):
        return self.wait("failed")["failure"]

    def lines(self, start=""):
        """Each that starts so, with its node."""
        found = console_lines(self.stack.api, self.id)
        return sorted((line["node"] or 0, line["text"]) for line in found if line["text"].startswith(start))

    def said(self, start, times, timeout=150):
        def enough():
            assert self.stack.task(self.id)["status"] != "failed", self.lines()
            return len(self.lines(start)) >= times

        wait_until(enough, timeout=timeout, what=start)

    def processes(self):
        """Of the command. Every lab's processes can be seen from this machine."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("MARKER") == self.marker:
                    found.append(process)
        return found

    def on_node(self, node):
        [process] = [each for each in self.processes() if each.environ()["CROSSDOCK_NODE_RANK"] == str(node)]
        return process

    def causes(self):
        attempts = self.stack.wait_released(self.id)["attempts"]
        return [(each["failure"] or {}).get("cause", each["outcome"]) for each in attempts]


@pytest.fixture(scope="package", params=["host", "slurm", "kubernetes"])
def site(request, tmp_path_factory, nats_on_path):
    made = Site(request.param, request)
    folder = LAB_DIR / f"groups-{new_id()[:8]}"
    folder.mkdir(parents=True)
    (LAB_DIR / "wheels").mkdir(exist_ok=True)
    with mirror.serving(LAB_DIR / "wheels", made.address) as made.index:
        setup = made.setup(made.index.env | {"CROSSDOCK_TORCH_CPU_INDEX": ""}, folder)
        with running_stack(tmp_path_factory.mktemp("stack"), setup, host=made.address) as made.stack:
            yield made
    shutil.rmtree(folder)


@pytest.fixture
def run(site):
    """Starts a `Run`, of two nodes unless told otherwise, which is aborted after the test if it has not ended."""
    runs = []

    def start(*arguments, **fields):
        runs.append(Run(site, *arguments, **fields))
        return runs[-1]

    yield start
    for each in runs:
        site.stack.api.post("/tasks/{task_id}/abort", task_id=each.id)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """What does not depend on the kind of cluster is marked with the kinds that it runs on."""
    for item in items:
        if (mark := item.get_closest_marker("slow_on")) and item.callspec.params["site"] in mark.args:
            item.add_marker(pytest.mark.slow)
    items[:] = [
        item
        for item in items
        if not (mark := item.get_closest_marker("only_on")) or item.callspec.params["site"] in mark.args
    ]


def pytest_configure(config):
    config.addinivalue_line("markers", "only_on(*kinds): of the kinds of cluster, runs on these")
    config.addinivalue_line("markers", "slow_on(*kinds): on these kinds of cluster, is slow")
