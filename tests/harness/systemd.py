"""A real `systemd --user`, in a control group and namespaces of its own."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from deploy.lab.programs import debian
from tests.harness.waiting import wait_until

_JOIN = 'echo $$ >"$1/cgroup.procs" && exec unshare --mount --cgroup sh -ec "$2"'
# It runs only where it finds that systemd has booted the machine.
_BOOT = """mount -t cgroup2 none /sys/fs/cgroup; mount -t tmpfs none /run; mkdir -p /run/systemd/system
exec /lib/systemd/systemd --user --log-target=console"""


@contextmanager
def user_manager(home):
    """Yields `systemctl --user`. Afterwards, every process that it started is killed."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [path for _, path, kind, *_ in mounts if kind == "cgroup2" and os.access(path, os.W_OK)]
    if os.geteuid() or not roots:
        pytest.skip("systemd needs root here, and a cgroup2 hierarchy that it can write to")
    debian("systemd")
    own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    group = Path(tempfile.mkdtemp(prefix="crossdock-systemd-", dir=Path(roots[0], own)))
    with tempfile.TemporaryDirectory() as runtime:
        env = {"PATH": "/usr/sbin:/usr/bin:/bin", "HOME": str(home), "XDG_RUNTIME_DIR": runtime}
        manager = subprocess.Popen(["sh", "-c", _JOIN, "sh", group, _BOOT], env=env)

        def systemctl(*words):
            command = ["nsenter", "--mount", f"--target={manager.pid}", "systemctl", "--user", *words]
            return subprocess.run(
                command, env=env, check=True, stdout=subprocess.PIPE, text=True
            ).stdout.strip()

        try:
            wait_until(lambda: Path(runtime, "systemd/private").exists() or manager.poll() is not None)
            assert manager.poll() is None
            yield systemctl
        finally:
            (group / "cgroup.kill").write_text("1")
            manager.wait()
            wait_until(lambda: "populated 0" in (group / "cgroup.events").read_text())
            for folder, _, _ in os.walk(group, topdown=False):
                os.rmdir(folder)
