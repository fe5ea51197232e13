"""The launchers' systemd user units, under a real systemd."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from crossdock_embedded import units
from tests.harness.stack import LOCAL
from tests.harness.systemd import user_manager
from tests.harness.waiting import wait_until

SHIPPED = Path(__file__).parents[2] / "deploy/systemd"
UNTIL = "import os, time\nprint('waiting', flush=True)\nwhile not os.path.exists({!r}): time.sleep(0.1)"


@pytest.mark.parametrize("launcher", ["slurm-submitter", "host-launcher"])
def test_the_shipped_unit_is_the_one_that_install_writes(launcher):
    command = f"%h/crossdock/bin/crossdock launcher run %h/{launcher}.env"
    assert (SHIPPED / f"crossdock-{launcher}.service").read_text() == units.text(launcher, command)


@pytest.mark.slow
@pytest.mark.labs
@pytest.mark.timeout(900)
def test_jobs_outlive_a_restart_a_kill_and_a_stop_of_their_units(slurm_lab, start_stack, tmp_path):
    """The host's unit is from `install`, in a home with an awkward name; the submitter's is the shipped one."""
    home = tmp_path / "a 100% home"
    folder = home / ".config/systemd/user"
    clusters = {
        "box": LOCAL | {"external": True, "workdir": str(tmp_path / "work")},
        "hpc": slurm_lab.cluster(ssh=None, external=True),
    }
    central = start_stack(
        {"clusters": clusters, "queues": {it: {"targets": [{"cluster": it}]} for it in clusters}}
    )
    home.mkdir()
    central.cli("cluster", "join", "box", cwd=home)
    central.cli("launcher", "install", "box.env", cwd=home, env={"XDG_CONFIG_HOME": str(home / ".config")})
    central.cli("cluster", "join", "hpc", "--output", home / "slurm-submitter.env")
    (home / "crossdock").symlink_to(sys.prefix)
    shutil.copy(SHIPPED / "crossdock-slurm-submitter.service", folder)
    names = ["crossdock-box", "crossdock-slurm-submitter"]

    with user_manager(home) as systemctl:
        verify = ["systemd-analyze", "--user", "verify", *folder.glob("*.service"), *SHIPPED.iterdir()]
        env = {"PATH": os.defpath, "HOME": str(home), "XDG_RUNTIME_DIR": str(tmp_path)}
        verified = subprocess.run(verify, env=env, capture_output=True, text=True)
        assert (verified.returncode, verified.stderr) == (0, "")

        def pids():
            return [int(systemctl("show", "--value", "--property=MainPID", name)) for name in names]

        systemctl("enable", "--now", *names)
        over = slurm_lab.home / f"over-{os.getpid()}"
        tasks = [central.submit(UNTIL.format(str(over)), queue) for queue in clusters]
        wait_until(lambda: all("waiting" in central.console(each) for each in tasks), 300)
        assert "under systemd" in central.cli("launcher", "status", home / "box.env").stdout
        systemctl("restart", *names)
        for pid in (killed := pids()):
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not {0, *killed} & set(pids()))
        systemctl("stop", *names)

        over.touch()
        assert [len(central.wait(each, "completed")["attempts"]) for each in tasks] == [1, 1]
        over.unlink()
        systemctl("start", *names)
        for each in tasks:
            central.wait_released(each)
