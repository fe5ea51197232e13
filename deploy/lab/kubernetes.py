"""A real one-node Kubernetes on this machine. `k8s-lab.sh` does the work; this installs and furnishes it."""

import fcntl
import json
import os
import platform
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from deploy.lab.programs import LAB_DIR, conda, debian

_SCRIPT = Path(__file__).with_name("k8s-lab.sh")
_FOLDER = LAB_DIR / "kubernetes"
_NETWORK = os.environ.get("K8S_LAB_NET", "10.164")
_NODE = "lab"
_CONDA = (
    *(f"kubernetes-{part}==1.34.3" for part in ("server", "node", "client")),
    "etcd==3.4.16",
    "coredns==1.8.4",
)
_NODE_PACKAGES = ("containernetworking-plugins", "iproute2", "iptables", "libseccomp2", "openssl")
_IMAGE_PACKAGES = ("python3", "python3-pip", "python3-venv", "libstdc++6", "git", "ca-certificates")


@dataclass(frozen=True)
class KubernetesLab:
    kubeconfig: Path
    """An administrator's."""
    host_address: str
    """Where pods reach this machine. A server must listen on it, since a pod's loopback is its own."""
    programs: Path
    """The folder that holds kubectl."""
    cache: Path
    """The node path of the teams' caches. It outlasts the lab, and is the same path on this machine."""
    image: str = "localhost/python:lab"
    """Debian's Python with pip and git. Its default user is root. No image can be pulled."""
    namespace: str = "crossdock"
    restricted_namespace: str = "crossdock-restricted"
    """Enforces the `restricted` Pod Security level, which forbids node paths."""
    gpus: int = 4
    """How many `nvidia.com/gpu` the node advertises. There are no devices behind them."""

    def kubectl(self, *args: str, stdin: str | None = None) -> str:
        """Run kubectl as the administrator, in `namespace` unless `args` name another, and return its output."""
        command = [
            f"{self.programs}/kubectl",
            f"--kubeconfig={self.kubeconfig}",
        ]
        done = subprocess.run(
            [*command, "--cache-dir", _FOLDER / "node-state/cache", *args],
            input=stdin,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"kubectl {' '.join(args)}: {done.stderr.strip()}")
        return done.stdout

    def apply(self, *objects: dict[str, Any]) -> None:
        self.kubectl(
            "apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        )

    def on_node(self, *command: str) -> None:
        """Run one of the lab's programs, such as etcdctl or ctr, in the node's namespaces."""
        _script("exec", *command, path=(self.programs, *container_runtime()))

    def image_with(self, name: str, *packages: str) -> str:
        """An image like `image`, with these of Debian's packages too. It is built once for each name."""
        debian(*packages)
        _script("image", name, *packages, path=(self.programs, *container_runtime()))
        return f"localhost/{name}:lab"

    @contextmanager
    def silent_node(self) -> Iterator[None]:
        """The kubelet is frozen for the length of the block, and its pods run on. Kubernetes notices in a minute."""
        node = psutil.Process(int((_FOLDER / "node.pid").read_text()))
        [kubelet] = [child for child in node.children() if child.name() == "kubelet"]
        kubelet.suspend()
        try:
            yield
        finally:
            kubelet.resume()

    def cluster(self, **overrides: Any) -> dict[str, Any]:
        """The lab's entry under `clusters` in the set-up file. Add `gateway_url` on `host_address`."""
        return {
            "kind": "kubernetes",
            "capacity": {"gpu": self.gpus},
            "kubeconfig": str(self.kubeconfig),
            "namespace": self.namespace,
            "image": self.image,
            "cache": {"node_path": str(self.cache), "prepare": False},
            "router": {"addresses": [self.host_address]},
        } | overrides


def unavailable() -> str | None:
    """Why this machine cannot host the lab."""
    if platform.system() != "Linux" or not Path("/etc/debian_version").exists():
        return "the Kubernetes lab needs Debian"
    if os.geteuid() != 0:
        return "the Kubernetes lab needs root"
    if platform.machine() != "x86_64":
        return "the Kubernetes lab's programs are pinned for x86-64"
    if not Path("/sys/fs/cgroup/memory").is_dir():
        return "the Kubernetes lab needs cgroup v1"
    namespaces = ["unshare", "--fork", "--pid", "--mount", "--net", "--cgroup", "true"]
    if subprocess.run(namespaces, capture_output=True).returncode:
        return "the Kubernetes lab needs the right to make namespaces"
    return None


@contextmanager
def running() -> Iterator[KubernetesLab]:
    """Yield the lab, and stop it afterwards unless it was already up."""
    _FOLDER.mkdir(parents=True, exist_ok=True)
    with (_FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        was_up = _script("exec", "true", check=False) == 0
        lab = start()
    try:
        yield lab
    finally:
        if not was_up:
            stop()


def start() -> KubernetesLab:
    """Install what is missing and bring the lab up, unless it is."""
    debian(*_NODE_PACKAGES, *_IMAGE_PACKAGES)
    programs = conda("kubernetes", *_CONDA)
    _script("up", path=(programs, *container_runtime()))
    lab = KubernetesLab(_FOLDER / "kubeconfig", f"{_NETWORK}.0.1", programs, _FOLDER / "cache")
    furnished = _FOLDER / "node-state/furnished"
    if not furnished.exists():
        try:
            _furnish(lab)
        except BaseException:
            stop()
            raise
        furnished.touch()
    return lab


def base_image() -> Path:
    """An archive that holds the lab's `image`. The lab need not be up."""
    _FOLDER.mkdir(parents=True, exist_ok=True)
    with (_FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        debian(*_IMAGE_PACKAGES)
        _script("base")
    return _FOLDER / "images.tar"


def stop() -> None:
    _script("down")


def _script(action: str, *args: str, path: tuple[Path, ...] = (), check: bool = True) -> int:
    search = os.pathsep.join([*map(str, path), "/usr/sbin", "/usr/bin", "/sbin", "/bin"])
    done = subprocess.run(
        ["bash", _SCRIPT, action, _FOLDER, *args],
        env={"PATH": search, "K8S_LAB_NET": _NETWORK},
        capture_output=True,
        text=True,
    )
    if check and done.returncode:
        raise RuntimeError(f"the Kubernetes lab's `{action}` failed: {done.stderr.strip()}")
    return done.returncode


def container_runtime() -> tuple[Path, Path]:
    """Debian's containerd and runc, unpacked: installing them would start a daemon and displace Docker's."""
    root = LAB_DIR / "programs/containerd"
    if not root.exists():
        with tempfile.TemporaryDirectory(dir=root.parent) as work:
            apt = ["apt-get", "-qq", "-o", "APT::Sandbox::User=root"]
            if subprocess.run(
                [*apt, "download", "containerd", "runc"], cwd=work, capture_output=True
            ).returncode:
                subprocess.run([*apt, "update"], check=True)
                subprocess.run([*apt, "download", "containerd", "runc"], cwd=work, check=True)
            for package in Path(work).glob("*.deb"):
                subprocess.run(["dpkg", "--extract", package, "root"], cwd=work, check=True)
            Path(work, "root").rename(root)
    return root / "usr/bin", root / "usr/sbin"


def _furnish(lab: KubernetesLab) -> None:
    lab.cache.mkdir(exist_ok=True)
    lab.cache.chmod(0o1777)
    lab.kubectl("config", "set-context", "--current", "--namespace", lab.namespace)
    levels = {lab.namespace: "privileged", lab.restricted_namespace: "restricted"}
    for name, level in levels.items():
        labels = {"pod-security.kubernetes.io/enforce": level}
        lab.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
    gpus = json.dumps({"status": {"capacity": {"nvidia.com/gpu": str(lab.gpus)}}})
    lab.kubectl("patch", "node", _NODE, "--subresource=status", "--type=merge", "--patch", gpus)
    deadline = time.monotonic() + 60
    while not _furnished(lab, list(levels)):
        if time.monotonic() > deadline:
            raise RuntimeError(f"the lab's GPUs or service accounts did not appear; see {_FOLDER / 'log'}")
        time.sleep(0.3)


def _furnished(lab: KubernetesLab, namespaces: list[str]) -> bool:
    gpus = lab.kubectl("get", "node", _NODE, "-o", r"jsonpath={.status.allocatable.nvidia\.com/gpu}")
    account = ("get", "serviceaccount", "default", "--ignore-not-found", "--namespace")
    return gpus == str(lab.gpus) and all(lab.kubectl(*account, name) for name in namespaces)
