"""One installation for each kind of cluster, all with the same queues, so that the same tests run on each."""

import json
import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.harness.packages import serving_packages
from tests.harness.stack import running_stack

HALF_GPU = {
    "resources": {"gpu": 0.5, "cpu": 0.1, "memory": "512Mi"},
    "maximum": {"gpu": 2, "cpu": 1, "memory": "2Gi"},
}


class Site:
    """Besides `queue` it has: `single`, with room for one task; `held`, whose jobs never start; and `refusing`."""

    queue = "Half GPU (train, K8s)"
    address = "127.0.0.1"
    target = {}

    def setup(self, env):
        small = {"resources": {"cpu": 0.1}}
        clusters = {"main": self.cluster(env=env), "single": self.cluster(capacity={"cpu": 0.1})}
        return {
            "clusters": clusters | self.odd_clusters(),
            "queues": {
                self.queue: HALF_GPU | {"targets": [{"cluster": "main", **self.target}]},
                "single": small | {"targets": [{"cluster": "single"}]},
                "held": small | self.held,
                "refusing": small | self.refusing,
            },
        }

    def odd_clusters(self):
        return {}

    def submit(self, command, queue=None, **fields):
        return self.stack.submit(command, queue or self.queue, **fields)

    def processes(self, marker):
        """Those whose command line holds `marker`. Every lab's processes can be seen from this machine."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if marker in " ".join(process.cmdline()) and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found


class HostSite(Site):
    held = {"targets": [{"cluster": "cut-off"}]}
    refusing = {"resources": {"gpu": 1}, "targets": [{"cluster": "no-gpus"}]}
    refusal = "the launcher sees 0"

    def __init__(self, request):
        self._closed_port = socket.socket()
        self._closed_port.bind(("127.0.0.1", 0))
        request.addfinalizer(self._closed_port.close)

    def cluster(self, **overrides):
        return {"kind": "host", "capacity": {"gpu": 2}, "python": sys.executable} | overrides

    def odd_clusters(self):
        return {
            "cut-off": self.cluster(gateway_url=f"http://127.0.0.1:{self._closed_port.getsockname()[1]}"),
            "no-gpus": self.cluster(env={"CUDA_VISIBLE_DEVICES": ""}),
        }

    def destroy(self, attempt):
        """Only the runner, so that the launcher must find the processes that it leaves."""
        work = self._folder(attempt) / "work"
        for process in self.processes("CROSSDOCK_RUNNER"):
            if process.environ().get("CROSSDOCK_WORK") == str(work):
                os.kill(process.pid, signal.SIGKILL)

    def remains(self, attempt):
        return self._folder(attempt).exists()

    def job_as_submitted(self, attempt):
        return " ".join(word for process in self.processes("CROSSDOCK_RUNNER") for word in process.cmdline())

    def _folder(self, attempt):
        return self.stack.home / "data/host-launcher/jobs" / attempt["job"]


class SlurmSite(Site):
    target = {"sbatch": {"partition": "gpu", "gres": "shard:2"}}
    held = {"targets": [{"cluster": "main", "sbatch": {"hold": True}}]}
    refusing = {"targets": [{"cluster": "main", "sbatch": {"partition": "nope"}}]}
    refusal = "nvalid partition"

    def __init__(self, request):
        self.lab = request.getfixturevalue("slurm_lab")

    def cluster(self, **overrides):
        return self.lab.cluster(**overrides)

    def destroy(self, attempt):
        self.lab.run("scancel", attempt["job"])

    def remains(self, attempt):
        live = self.lab.run("squeue", "--noheader", "--format=%j")
        return attempt["id"] in live or any(
            Path(self.cluster()["workdir"], "jobs").glob(f"*{attempt['id']}*")
        )

    def job_as_submitted(self, attempt):
        script = self.lab.run("scontrol", "write", "batch_script", attempt["job"], "-")
        return script + self.lab.run("scontrol", "show", "job", attempt["job"])


class KubernetesSite(Site):
    held = {"targets": [{"cluster": "main", "pod": {"spec": {"nodeSelector": {"no": "such-node"}}}}]}
    refusing = {"targets": [{"cluster": "main", "pod": {"spec": {"nodeSelecter": {}}}}]}
    refusal = "nodeSelecter"

    def __init__(self, request):
        self.lab = request.getfixturevalue("k8s_lab")
        self.address = self.lab.host_address

    def cluster(self, **overrides):
        return self.lab.cluster(**{"gpu": {"per_gpu": 2}, "capacity": {"gpu": 2}} | overrides)

    def destroy(self, attempt):
        self.lab.kubectl("delete", "pod", "--wait=false", f"--selector=crossdock/attempt={attempt['id']}")

    def remains(self, attempt):
        return self._objects("jobs,pods,secrets", attempt)

    def job_as_submitted(self, attempt):
        return json.dumps(self._objects("jobs,pods", attempt))

    def _objects(self, kinds, attempt):
        return json.loads(
            self.lab.kubectl("get", kinds, f"--selector=crossdock/attempt={attempt['id']}", "-ojson")
        )["items"]


SITES = {"host": HostSite, "slurm": SlurmSite, "kubernetes": KubernetesSite}


@pytest.fixture(scope="package", params=SITES)
def site(request, tmp_path_factory, nats_on_path, build_tools):
    made = SITES[request.param](request)
    made.kind = request.param
    with serving_packages(tmp_path_factory.mktemp("index"), made.address) as made.index:
        made.index.add_stock(build_tools)
        setup = made.setup(made.index.env)
        with running_stack(tmp_path_factory.mktemp("stack"), setup, host=made.address) as made.stack:
            yield made
