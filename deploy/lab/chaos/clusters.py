"""The run's corner of each cluster: its set-up, and what is left there."""

import json
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from deploy.lab import kubernetes, slurm
from deploy.lab.chaos.installation import Installation
from deploy.lab.chaos.network import LOOPBACK, Passage
from deploy.lab.chaos.plan import QUOTAS, UNIT, USERS
from deploy.lab.programs import LAB_DIR

SERVING_TEAM = "serving"
_OBJECTS = "jobs,pods,secrets,services,networkpolicies"


class Clusters:
    """Others may use the labs meanwhile, so all that is ours carries `mark`."""

    def __init__(
        self, shared: Path, hpc: slurm.SlurmLab | None, k8s: kubernetes.KubernetesLab | None
    ) -> None:
        self.hpc, self.k8s = hpc, k8s
        self.mark = f"chaos-{secrets.token_hex(4)}"
        self.host = k8s.host_address if k8s else LOOPBACK
        self.ssh_link = Passage()
        self.ledger = shared / "ledger"
        self.ledger.mkdir()
        self.ledger.chmod(0o1777)
        self._shared = shared
        self._workdirs = {"host": shared / "host"} | ({"slurm": hpc.home / self.mark} if hpc else {})

    @property
    def serving_queues(self) -> list[str]:
        return ["serve-host", *(["serve-kubernetes"] if self.k8s else [])]

    def connect(self, installation: Installation) -> dict[str, Any]:
        """Returns the set-up. Endpoints have clusters of their own, so that only the tasks count in the quotas."""
        clusters = {
            "host": {"kind": "host", "python": sys.executable, "workdir": str(self._workdirs["host"])}
        }
        if self.hpc:
            clusters["slurm"] = self._slurm(self.hpc, installation)
        if self.k8s:
            clusters["kubernetes"] = self.k8s.cluster(namespace=self.mark, capacity={})
        names = list(clusters)
        clusters |= {queue: clusters[queue.removeprefix("serve-")] for queue in self.serving_queues}
        teams = {team: {"queues": names, "limit": _cpus(units)} for team, units in QUOTAS["team"].items()}
        for team, user in USERS:
            teams[team] |= {"user_limit": _cpus(QUOTAS["user"][user])} if user in QUOTAS["user"] else {}
        return {
            "clusters": {name: self._marked(name, cluster) for name, cluster in clusters.items()},
            "queues": {name: self._queue(name) for name in clusters},
            "teams": teams | {SERVING_TEAM: {"queues": self.serving_queues}},
        }

    def leftovers(self) -> list[str]:
        folders = [each for workdir in self._workdirs.values() for each in workdir.glob("jobs/*")]
        objects = self.k8s.kubectl("get", _OBJECTS, "-n", self.mark, "-o", "name").split() if self.k8s else []
        return [
            *(f"process {process.pid}" for process in self.processes()),
            *(f"Slurm job {job}" for job in self._slurm_jobs()),
            *(f"Kubernetes {each}" for each in objects),
            *(f"file {each}" for each in folders),
        ]

    def processes(self) -> Iterator[psutil.Process]:
        """Of the run's jobs. Those of both labs can be seen from this machine."""
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("CHAOS_MARK") == self.mark:
                    yield process

    def clear(self) -> None:
        if self.hpc:
            self.hpc.mend()
            if jobs := self._slurm_jobs():
                self.hpc.run("scancel", *jobs)
        if self.k8s:
            self.k8s.kubectl("delete", "namespace", self.mark, "--wait=false")
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        for workdir in self._workdirs.values():
            shutil.rmtree(workdir, ignore_errors=True)

    def _slurm_jobs(self) -> list[str]:
        rows = self.hpc.run("squeue", "--noheader", "--format=%i %k").splitlines() if self.hpc else []
        return [row.split()[0] for row in rows if row.endswith(self.mark)]

    def _slurm(self, hpc: slurm.SlurmLab, installation: Installation) -> dict[str, Any]:
        port, known = next(installation.ports), self._shared / "known_hosts"
        self.ssh_link = installation.network.link(LOOPBACK, port, [hpc.port])
        known.write_text(hpc.known_hosts_file.read_text().replace(f"]:{hpc.port} ", f"]:{port} "))
        return hpc.cluster(
            ssh=hpc.ssh | {"port": port, "known_hosts_file": str(known)},
            workdir=str(self._workdirs["slurm"]),
            sbatch={"comment": self.mark},
            period=1,
        )

    def _marked(self, name: str, cluster: dict[str, Any]) -> dict[str, Any]:
        env = {"CHAOS_MARK": self.mark, "CHAOS_CLUSTER": name, "CHAOS_LEDGER": str(self.ledger)}
        return cluster | {
            "capacity": _cpus(QUOTAS["cluster"][name]) if name in QUOTAS["cluster"] else {},
            "env": cluster.get("env", {}) | env,
        }

    def _queue(self, cluster: str) -> dict[str, Any]:
        target: dict[str, Any] = {"cluster": cluster}
        if cluster.endswith("kubernetes"):
            volume = {"name": "chaos", "hostPath": {"path": str(self._shared)}}
            mount = {"name": "chaos", "mountPath": str(self._shared)}
            target["pod"] = {"spec": {"volumes": [volume], "containers": [{"volumeMounts": [mount]}]}}
        return {"resources": _cpus(1), "grace": 10, "targets": [target]}


def _cpus(units: int) -> dict[str, float]:
    return {"cpu": round(units * UNIT, 3)}


@contextmanager
def running(names: list[str]) -> Iterator[Clusters]:
    with ExitStack() as exits:
        hpc = exits.enter_context(slurm.running()) if "slurm" in names else None
        k8s = exits.enter_context(kubernetes.running()) if "kubernetes" in names else None
        LAB_DIR.mkdir(parents=True, exist_ok=True)
        shared = exits.enter_context(tempfile.TemporaryDirectory(dir=LAB_DIR, prefix="chaos-"))
        os.chmod(shared, 0o755)
        clusters = Clusters(Path(shared), hpc, k8s)
        if k8s:
            namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": clusters.mark}}
            k8s.kubectl("create", "-f", "-", stdin=json.dumps(namespace))
        exits.callback(clusters.clear)
        yield clusters
