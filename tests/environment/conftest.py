"""A node with a bare Python of its own. Each attempt is a process, as it is under the runner."""

import json
import os
import subprocess
import venv
import zipfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
from uv import find_uv_bin

import crossdock
from tests.harness.packages import build_wheel, write_files

ATTEMPT = """
import json, os, sys
from pathlib import Path
from crossdock._environment.build import prepare
from crossdock.errors import CrossdockError

packages, root, working_dir, cache = json.loads(sys.argv[1])
if "PRETENDED_GPU_DEVICE" in os.environ:
    sys.modules["crossdock._environment.machine"]._DRIVERS = [os.environ["PRETENDED_GPU_DEVICE"]]
log, outside = [], []
sys.addaudithook(lambda event, _: event in ("subprocess.Popen", "socket.connect") and outside.append(event))
try:
    found = vars(prepare(packages, Path(root), Path(root, working_dir), Path(cache), log.append))
except CrossdockError as error:
    found = {"error": f"{type(error).__name__}: {error}"}
print(json.dumps({"log": "\\n".join(log), "outside": outside, **found}), flush=True)
sys.stdin.read()
"""


@dataclass
class Attempt:
    env: dict
    log: str
    outside: list
    """The processes that it started and the connections that it made."""
    variables: dict | None = None
    resolved: dict | None = None
    error: str | None = None

    @property
    def folder(self):
        assert not self.error, self.error
        return Path(self.variables["VIRTUAL_ENV"])

    def run(self, *command):
        assert not self.error, self.error
        return subprocess.check_output(command, env=self.env | self.variables, cwd="/", text=True).strip()

    def version(self, module):
        script = f"try: import {module}\nexcept ModuleNotFoundError: pass\nelse: print({module}.VERSION)"
        return self.run("python", "-c", script) or None


class Node:
    def __init__(self, folder, index, stack):
        self.folder, self.cache, self._stack, self._count = folder, folder / "team cache", stack, 0
        venv.create(folder / "python", symlinks=True)
        self.python = folder / "python/bin/python"
        self.site = next(folder.glob("python/lib/*/site-packages"))
        (folder / "bin").mkdir()
        (folder / "bin/uv").symlink_to(find_uv_bin())
        self.env = index.env | {
            "PATH": f"{folder}/bin:{os.defpath}",
            "HOME": str(folder / "home"),
            "PYTHONPATH": str(Path(crossdock.__file__).parent.parent),
            "PYTHONDONTWRITEBYTECODE": "1",
            "CUDA_VISIBLE_DEVICES": "",
        }

    def ship(self, name, version, **details):
        with zipfile.ZipFile(build_wheel(self.folder / "shipped", name, version, **details)) as wheel:
            wheel.extractall(self.site)

    def start(self, files=None, working_dir=".", **packages):
        """An attempt, in a new folder of code, that lives until its input is closed."""
        self._count += 1
        root = write_files(self.folder / f"attempt {self._count}", files or {})
        arguments = json.dumps([packages, str(root), working_dir, str(self.cache)])
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen([self.python, "-c", ATTEMPT, arguments], env=self.env, cwd=root, **pipes)
        return self._stack.enter_context(process)

    def outcome(self, process):
        return Attempt(dict(self.env), **json.loads(process.stdout.readline()))

    def prepare(self, files=None, working_dir=".", **packages):
        with self.start(files, working_dir, **packages) as process:
            return self.outcome(process)


@pytest.fixture
def node(tmp_path, package_index):
    with ExitStack() as stack:
        yield Node(tmp_path, package_index, stack)


@pytest.fixture
def index(package_index):
    """`alpha` needs `beta`; each has versions 1.0 and 2.0."""
    for version in ("1.0", "2.0"):
        package_index.add("alpha", version, requires=["beta"], scripts={"alpha": "alpha:main"})
        package_index.add("beta", version)
    return package_index
