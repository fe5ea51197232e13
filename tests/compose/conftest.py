import json
import os
import subprocess
import sys

import pytest

from deploy.lab import images
from tests.compose.project import created
from tests.compose.rendering import rendered
from tests.harness.collector import collecting
from tests.harness.lanes import PORTS


@pytest.fixture(scope="session")
def machine_can_run_images():
    if reason := images.unavailable():
        pytest.skip(reason)


@pytest.fixture(scope="module")
def jaegers_place():
    with collecting() as collector:
        yield collector


@pytest.fixture(scope="module")
def project(machine_can_run_images, jaegers_place, tmp_path_factory):
    """Up, with nothing changed but the published ports."""
    ports = {f"CROSSDOCK_{part}_PORT": str(next(PORTS)) for part in ("GATEWAY", "ROUTER")}
    with created(rendered(**ports), tmp_path_factory.mktemp("compose")) as project:
        project.networks.answer_for("jaeger", 4318, jaegers_place.server_port)
        project.up()
        yield project


class Laptop:
    """Outside the project, with what docs/compose.md tells a user to copy."""

    def __init__(self, project, folder):
        self._gateway, self._home = project["gateway"], folder
        self.folder, self.ca_file = folder / "work", folder / "ca.crt"
        self.folder.mkdir()
        self.url = self._gateway.service["environment"]["CROSSDOCK_PUBLIC_URL"]
        self.fetch_credentials()

    def fetch_credentials(self):
        self.ca_file.write_text(self._gateway.exec("cat", "/etc/crossdock/ca.crt").stdout)
        self.token = self._gateway.exec("cat", "/etc/crossdock/operator.token").stdout
        self._env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self._home),
            "CROSSDOCK_URL": self.url,
            "CROSSDOCK_TOKEN": self.token,
            "CROSSDOCK_CA_FILE": str(self.ca_file),
        }

    def cli(self, *args):
        command = [sys.executable, "-m", "crossdock", *map(str, args)]
        done = subprocess.run(
            command, cwd=self.folder, env=self._env, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def record(self, *args):
        return json.loads(self.cli(*args, "--json"))


@pytest.fixture(scope="module")
def laptop(project, tmp_path_factory):
    return Laptop(project, tmp_path_factory.mktemp("laptop"))
