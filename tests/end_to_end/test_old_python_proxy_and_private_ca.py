"""The SDK and the runner on Python 3.9, behind a proxy, with TLS from a private authority."""

import asyncio
import json
import ssl
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import trustme

from deploy.lab.programs import conda
from tests.harness.packages import write_files

pytestmark = pytest.mark.slow

NAME = "crossdock.invalid"
"""No resolver knows it, so only a request that goes through the proxy can arrive."""

SCRIPT = """
import argparse, pathlib, sys
from crossdock import InputModel, OutputModel, Task
parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=1)
args = parser.parse_args()
task = Task.init(project_name="Old")
task.set_packages(["tiny"])
task.execute_remotely(queue_name="site")

import tiny
task.get_logger().report_single_value("epochs", args.epochs)
pathlib.Path("weights").mkdir()
pathlib.Path("weights/w.txt").write_text("learnt")
model = OutputModel(task=task, name="old")
model.update_weights_package(weights_path="weights")
print(sys.version[:3], tiny.VERSION, pathlib.Path(InputModel(model.id).get_local_copy(), "w.txt").read_text())
"""


class Network:
    """An HTTP proxy that tunnels to a TLS front for the gateway, and to nothing else."""

    def __init__(self, gateway, authority):
        self.tunnels = []
        self._gateway = urlsplit(gateway)
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(NAME).configure_cert(self._tls)
        self._loop = asyncio.new_event_loop()
        server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1"))
        self.proxy = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def _serve(self, reader, writer):
        with suppress(OSError, EOFError):
            request = (await reader.readuntil(b"\r\n\r\n")).decode()
            if request.startswith(f"CONNECT {NAME}:443 "):
                self.tunnels.append(request)
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                await writer.start_tls(self._tls)
                answers, requests = await asyncio.open_connection(self._gateway.hostname, self._gateway.port)
                await asyncio.gather(self._copy(reader, requests), self._copy(answers, writer))
        writer.close()

    async def _copy(self, source, sink):
        with suppress(OSError):
            while data := await source.read(65536):
                sink.write(data)
        sink.close()


@pytest.fixture(scope="module")
def old_python():
    return conda("python39", "python=3.9") / "python"


@pytest.fixture(scope="module")
def laptop(old_python, wheel, tmp_path_factory):
    """The programs of a Python 3.9 that has the base install from the wheel, and nothing else."""
    venv = tmp_path_factory.mktemp("laptop")
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "--quiet", "--python", old_python, venv], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", venv, wheel], check=True)
    return venv / "bin"


def test_a_script_is_sent_runs_and_registers_its_model(
    start_stack, old_python, laptop, package_index, build_tools, tmp_path
):
    stack, authority, ca_file = start_stack(), trustme.CA(), tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(ca_file)
    network = Network(stack.url, authority)
    package_index.add("tiny", "3.1")
    package_index.add_stock(build_tools)
    cluster = {
        "kind": "host",
        "python": str(old_python),
        "gateway_url": f"https://{NAME}",
        "ca_file": str(ca_file),
    }
    cluster["env"] = package_index.env | {"https_proxy": network.proxy}
    stack.apply({"clusters": {"site": cluster}, "queues": {"site": {"targets": [{"cluster": "site"}]}}})
    project = write_files(tmp_path / "project", {"train.py": SCRIPT})

    def at_home(program, *args, **options):
        env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "HTTPS_PROXY": network.proxy}
        return subprocess.run(
            [laptop / program, *args], cwd=project, env=env, capture_output=True, text=True, **options
        )

    untrusted = at_home("crossdock", "login", f"https://{NAME}", input=stack.token)
    assert "is not trusted" in untrusted.stderr
    assert "CROSSDOCK_CA_FILE" in untrusted.stderr

    at_home("crossdock", "login", f"https://{NAME}", "--ca-file", ca_file, input=stack.token, check=True)
    at_home("python", "train.py", check=True)
    [task] = json.loads(at_home("crossdock", "task", "list", "--json", check=True).stdout)
    stack.wait(task["id"], "completed")
    clone = at_home(
        "crossdock", "task", "clone", task["id"], "--set", "Args/epochs=3", "--queue", "site", "--wait"
    )

    assert (clone.returncode, clone.stdout.splitlines()[-1]) == (0, "3.9 3.1 learnt")
    for command in (
        ["task", "show", task["id"]],
        ["task", "journey", task["id"]],
        ["model", "list"],
        ["doctor", "--cluster=site", "--json"],
    ):
        assert at_home("crossdock", *command).stdout
    assert network.tunnels

    waiting = stack.submit(["sleep", "600"], "site")
    script = "import sys; print(sys.version[:3], input()); sys.exit(4)"
    shell = at_home("crossdock", "task", "shell", waiting, "--", "python", "-c", script, input="typed\n")
    assert (shell.returncode, shell.stdout) == (4, "3.9 typed\n"), shell.stderr


def test_the_base_install_says_what_the_server_needs(laptop):
    refused = subprocess.run([laptop / "crossdock", "up"], capture_output=True, text=True)
    assert (refused.returncode, "needs Python 3.11" in refused.stderr) == (1, True)


def test_every_command_has_the_same_options_as_on_a_newer_python(laptop):
    listing = """
import typer.main
from crossdock._cli.main import make_app

def show(name, command):
    print(name, sorted(flag for each in command.params if each.param_type_name == "option" for flag in each.opts))
    for each in sorted(getattr(command, "commands", {}).items()):
        show(*each)
show("crossdock", typer.main.get_command(make_app()))
"""
    old, new = (
        subprocess.check_output([python, "-c", listing], text=True)
        for python in (laptop / "python", sys.executable)
    )
    assert "--json" in old
    assert old == new
