"""Installations whose Slurm jobs run in a network namespace with nothing in it."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from tests.harness.packages import serving_packages
from tests.harness.stack import running_stack

UNSHARE = ["unshare", "--map-current-user", "--net"]
SEALED = f"exec {' '.join(UNSHARE)} {{{{command}}}}"
BLIND = f"export CROSSDOCK_RELAY=/not-mounted\n{SEALED}"


class Site:
    """The queue `sealed` is served over SSH. `login` has a submitter of its own on the login node, which a test
    starts, and which asks Slurm every two minutes. The nodes of `together` reach each other, but not the gateway.
    `own` runs jobs under another account, and the nodes of `blind` do not see the relay's folder.
    """

    def __init__(self, lab, index, closed_port):
        self.lab, self.index = lab, index
        self.workdir = lab.home / f"relay's {secrets.token_hex(4)}"
        self.login_workdir = lab.home / f"relay-{secrets.token_hex(4)}"
        self.own_workdir = lab.home / f"relay-{secrets.token_hex(4)}"
        self._nowhere = f"http://127.0.0.1:{closed_port}"

    def setup(self):
        env = self.index.env | {"CROSSDOCK_NODE_ADDRESS": self.lab.host}
        common = {"network": False, "env": env, "gateway_url": self._nowhere}
        login = {"ssh": None, "external": True, "period": 120, "workdir": str(self.login_workdir)}
        own = {
            "workdir": str(self.own_workdir),
            "command_env": self.lab.env,
            "run_as": {"users": {"default/admin": "ada"}},
        }
        small = {"resources": {"cpu": 0.1, "memory": "512Mi"}}
        return {
            "clusters": {
                "ssh": self.lab.cluster(**common, workdir=str(self.workdir)),
                "login": self.lab.cluster(**common, **login),
                "own": self.lab.cluster(**common, **own),
            },
            "queues": {
                "sealed": small | {"targets": [{"cluster": "ssh", "template": SEALED}]},
                "own": small | {"targets": [{"cluster": "own", "template": SEALED}]},
                "blind": small | {"targets": [{"cluster": "ssh", "template": BLIND}]},
                "together": small | {"targets": [{"cluster": "ssh"}]},
                "login": small | {"targets": [{"cluster": "login", "template": SEALED}]},
            },
        }

    @contextmanager
    def submitter(self):
        """Killed at the end of the block, with no chance to tidy up."""
        token = self.stack.cli("token", "create", "--cluster", "login").stdout.strip()
        settings = {"GATEWAY_URL": self.stack.url, "LAUNCHER_TOKEN": token}
        env = {"PATH": os.environ["PATH"]} | {f"CROSSDOCK_{name}": value for name, value in settings.items()}
        command = [sys.executable, "-m", "crossdock", "service", "slurm-submitter"]
        with subprocess.Popen(command, env=env) as process:
            try:
                yield process
            finally:
                process.kill()

    def folders(self, task_id):
        attempt = self.stack.task(task_id)["attempts"][-1]["id"]
        return [each for top in (self.workdir, self.login_workdir) for each in top.glob(f"jobs/*{attempt}")]

    def processes(self, marker):
        found = psutil.process_iter(["cmdline"])
        return [each for each in found if marker in " ".join(each.info["cmdline"] or ())]


@pytest.fixture(scope="module")
def start_site(tmp_path_factory, nats_on_path, slurm_lab, build_tools):
    as_nobody = subprocess.run([*UNSHARE, "true"], user=65534, cwd="/", capture_output=True)
    if as_nobody.returncode:
        pytest.skip("this machine lets no ordinary user make a network namespace")

    def start(**options):
        closed = exits.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        index = exits.enter_context(serving_packages(tmp_path_factory.mktemp("index")))
        index.add_stock(build_tools)
        site = Site(slurm_lab, index, closed.getsockname()[1])
        for folder in (site.workdir, site.login_workdir, site.own_workdir):
            exits.callback(shutil.rmtree, folder, ignore_errors=True)
        site.stack = exits.enter_context(
            running_stack(tmp_path_factory.mktemp("stack"), site.setup(), **options)
        )
        return site

    with ExitStack() as exits:
        yield start
