"""A real two-node Slurm with an SSH login node, on loopback."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deploy.lab.programs import AFTER_INSTALLING, LAB_DIR, debian

_SCRIPT = Path(__file__).with_name("slurm-lab.sh")
_FOLDER = LAB_DIR / "slurm"

_PACKAGES = {
    "slurmctld": "slurmctld",
    "slurmd": "slurmd",
    "sbatch": "slurm-client",
    "munged": "munge",
    "sshd": "openssh-server",
    "ssh": "openssh-client",
    "pgrep": "procps",
    "sudo": "sudo",
    "python3": "python3",
}
"""The package of each program."""
_UNITS = {"slurmctld": "slurmctld", "slurmd": "slurmd", "munge": "munge", "openssh-server": "ssh"}
"""The system service of each package that has one."""
_SYSTEM_PATH = "/usr/bin:/usr/sbin:/bin:/sbin"
_POLICY = Path("/usr/sbin/policy-rc.d")

_SITE_PREFIXES = ("PIP_", "UV_", "SSL_", "HF_")
_SITE_NAMES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_PERSONAL = ("CACHE", "_HOME", "TOKEN", "PASSWORD")


@dataclass(frozen=True)
class SlurmLab:
    """node1 and node2 each have 32 CPUs, 128 GiB and 2 GPUs of 4 shards.

    Partitions: cpu, gpu, urgent (which preempts the others) and patient (whose jobs then get a minute).
    Besides `user` there are the accounts ada, which it may become with sudo, and bob.
    """

    host: str
    port: int
    user: str
    key_file: Path
    known_hosts_file: Path
    home: Path
    """The user's home, which the login node and the nodes share."""
    env: dict[str, str]
    """What Slurm's commands need to find the lab from this machine."""

    def run(self, *command: str, stdin: str = "") -> str:
        """Run one of Slurm's commands as the administrator, and return its output."""
        done = subprocess.run(command, env=os.environ | self.env, input=stdin, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{shlex.join(command)} exited with {done.returncode}: {done.stderr}")
        return done.stdout

    @contextmanager
    def without_node(self, name: str) -> Iterator[None]:
        """Its slurmd is dead for the length of the block. As on a node that is cut off, its jobs live on."""
        with _without(name):
            yield

    @contextmanager
    def without_controller(self) -> Iterator[None]:
        """slurmctld is killed, and starts again after the block with the state that it had last saved."""
        with _without("slurmctld"):
            yield

    def mend(self) -> None:
        """Starts the daemons that are dead, and resumes the nodes that a killed controller has caused to drain."""
        _up()

    @property
    def ssh(self) -> dict[str, Any]:
        return {
            "host": self.host,
            "port": self.port,
            "user": self.user,
            "key_file": str(self.key_file),
            "known_hosts_file": str(self.known_hosts_file),
        }

    def cluster(self, **overrides: Any) -> dict[str, Any]:
        """The lab's entry under `clusters` in the set-up file. With `ssh=None`, commands run on this machine."""
        local = overrides.get("ssh", self.ssh) is None
        return {
            "kind": "slurm",
            "capacity": {"gpu": 4, "cpu": 64},
            "ssh": self.ssh,
            # Jobs run as whoever submits them, and one user's folders are closed to another.
            "workdir": str(self.home / ("crossdock-local" if local else "crossdock")),
            "command_env": self.env if local else {},
            "python": "/usr/bin/python3",
            "shards_per_gpu": 4,
            "period": 0.5,
            # The nodes' names resolve only inside the lab.
            "env": _site_variables() | {"CROSSDOCK_NODE_ADDRESS": self.host},
        } | overrides


def _site_variables() -> dict[str, str]:
    """How this machine reaches its package mirrors. Jobs inherit nothing, and cannot write to our caches."""
    return {
        name: value
        for name, value in os.environ.items()
        if (name.startswith(_SITE_PREFIXES) or name.upper() in _SITE_NAMES)
        and not any(word in name for word in _PERSONAL)
    }


def unavailable() -> str | None:
    if sys.platform != "linux":
        return "the Slurm lab needs Linux"
    if os.geteuid() != 0:
        return "the Slurm lab needs root, to install Slurm and to run jobs as another user"
    if _missing() and not shutil.which("apt-get"):
        return f"the Slurm lab needs apt-get to install {', '.join(_missing())}"
    if subprocess.run(["unshare", "--mount", "--uts", "true"], capture_output=True).returncode:
        return "the Slurm lab needs mount and UTS namespaces, which this machine denies"
    return None


@contextmanager
def running() -> Iterator[SlurmLab]:
    _install()
    LAB_DIR.mkdir(parents=True, exist_ok=True)
    LAB_DIR.chmod(0o755)
    was_up = subprocess.run([_SCRIPT, "status", _FOLDER]).returncode == 0
    AFTER_INSTALLING.append(_up)  # A package that adds a user or a group hides the lab's own.
    try:
        _up()
        yield _details()
    finally:
        AFTER_INSTALLING.remove(_up)
        if not was_up:
            subprocess.run([_SCRIPT, "down", _FOLDER], check=True)


@contextmanager
def _without(daemon: str) -> Iterator[None]:
    subprocess.run([_SCRIPT, "kill", _FOLDER, daemon], check=True)
    try:
        yield
    finally:
        _up()


def _up() -> None:
    subprocess.run([_SCRIPT, "up", _FOLDER], check=True, stdout=subprocess.DEVNULL)


def _details() -> SlurmLab:
    lines = (_FOLDER / "env").read_text().splitlines()
    exported = dict(line.removeprefix("export ").split("=", 1) for line in lines)
    return SlurmLab(
        host="127.0.0.1",
        port=int(exported["SLURM_LAB_PORT"]),
        user=exported["SLURM_LAB_USER"],
        key_file=Path(exported["SLURM_LAB_KEY"]),
        known_hosts_file=Path(exported["SLURM_LAB_KNOWN_HOSTS"]),
        home=Path(exported["SLURM_LAB_HOME"]),
        env={"SLURM_CONF": exported["SLURM_CONF"]},
    )


def _missing() -> list[str]:
    return [package for program, package in _PACKAGES.items() if not shutil.which(program, path=_SYSTEM_PATH)]


def _install() -> None:
    if not (missing := _missing()):
        return
    with _services_held():
        debian(*missing)
    if shutil.which("systemctl"):
        for package in missing:
            if package in _UNITS:
                subprocess.run(["systemctl", "--quiet", "disable", _UNITS[package]], check=True)


@contextmanager
def _services_held() -> Iterator[None]:
    """Debian starts the daemons that it installs, sshd on every interface, unless a policy script forbids it."""
    if _POLICY.exists():
        yield
        return
    _POLICY.write_text("#!/bin/sh\nexit 101\n")
    _POLICY.chmod(0o755)
    try:
        yield
    finally:
        _POLICY.unlink()
