"""Helm, and what the chart needs on the Kubernetes lab, which can pull no image and make no volume."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crossdock_embedded import nats_server
from deploy.lab import images
from deploy.lab.kubernetes import KubernetesLab
from deploy.lab.programs import LAB_DIR, conda

CHART = images.ROOT / "deploy/helm/crossdock"


def run(*command: str | Path, lab: KubernetesLab | None = None) -> str:
    """The output of a command that has helm, crossdock and, with `lab`, kubectl at hand."""
    path = [conda("helm", "kubernetes-helm>=4,<5"), Path(sys.executable).parent]
    env = {
        "PATH": os.pathsep.join(map(str, [*path, *([lab.programs] if lab else []), os.environ["PATH"]])),
        "KUBECONFIG": str(lab.kubeconfig) if lab else os.devnull,
        "HOME": str(LAB_DIR / "helm"),
    }
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{Path(command[0]).name} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def load_servers(lab: KubernetesLab) -> dict[str, str]:
    """Images in place of the official ones of Postgres and NATS. The chart needs only their programs on PATH."""
    postgres = conda("postgresql", "postgresql=17")
    nats = nats_server.program(LAB_DIR / "programs", print)
    return {
        # conda-forge's programs find their files only where they were installed.
        "postgres": _image(lab, "postgres", postgres.parent, postgres.parent, f"{postgres}:/usr/bin"),
        "nats": _image(lab, "nats", nats, Path("/usr/bin/nats-server"), "/usr/bin"),
    }


def _image(lab: KubernetesLab, program: str, source: Path, target: Path, path: str) -> str:
    name = f"localhost/{program}:chart"
    if name not in images.buildah("images", "--format={{.Name}}:{{.Tag}}").split():
        container = images.buildah("from", "--pull-never", images.PYTHON)
        try:
            images.buildah("copy", container, str(source), str(target))
            images.buildah("config", f"--env=PATH={path}", container)
            images.buildah("commit", container, name)
        finally:
            images.buildah("rm", container)
    images.load(lab, name)
    return name


@contextmanager
def volumes(lab: KubernetesLab, storage_class: str, count: int) -> Iterator[None]:
    """Local volumes, to which the kubelet applies a pod's fsGroup as it does to a cloud's disks."""
    folder, names = Path(tempfile.mkdtemp(dir=LAB_DIR)), [f"{storage_class}-{n}" for n in range(count)]
    anywhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
    try:
        for name in names:
            (folder / name).mkdir()
            spec = {
                "storageClassName": storage_class,
                "capacity": {"storage": "1Ti"},
                "accessModes": ["ReadWriteOnce"],
                "local": {"path": str(folder / name)},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}},
            }
            lab.apply(
                {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}
            )
        yield
    finally:
        lab.kubectl("delete", "persistentvolumes", *names, "--ignore-not-found", "--wait=false")
        shutil.rmtree(folder)
