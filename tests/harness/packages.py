"""Tiny wheels, a package mirror and private git repositories, all on loopback."""

import base64
import os
import subprocess
import threading
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from deploy.lab import mirror
from deploy.lab.programs import LAB_DIR


def build_wheel(folder, name, version="1.0", requires=(), files=None, scripts=None, tag="py3-none-any"):
    """A wheel whose one module has `VERSION` and a `main` that prints it."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    contents = {
        f"{module}/__init__.py": f"VERSION = {version!r}\ndef main():\n    print(VERSION)\n",
        f"{info}/METADATA": "\n".join([*fields, *(f"Requires-Dist: {line}" for line in requires)]) + "\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\nTag: {tag}\n",
        **(files or {}),
    }
    if scripts:
        lines = "".join(f"{program} = {target}\n" for program, target in scripts.items())
        contents[f"{info}/entry_points.txt"] = "[console_scripts]\n" + lines
    contents[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*contents, f"{info}/RECORD"])
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"{module}-{version}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in contents.items():
            archive.writestr(path, text)
    return wheel


@dataclass(frozen=True)
class PackageIndex:
    folder: Path
    url: str
    env: dict[str, str]
    """For a cluster or a process that is to reach this index and no other."""
    requests: list[str]

    def add(self, name, version="1.0", **details):
        return build_wheel(self.folder, name, version, **details)

    def add_stock(self, folder):
        for wheel in folder.glob("*.whl"):
            (self.folder / wheel.name).symlink_to(wheel)

    def downloads(self):
        return [path.rpartition("/")[2] for path in self.requests if path.endswith(".whl")]


@contextmanager
def serving_packages(folder, host="127.0.0.1", login=None):
    folder.mkdir(parents=True, exist_ok=True)
    with mirror.serving(folder, host, login) as served:
        yield PackageIndex(
            folder, served.url, served.env | {"CROSSDOCK_TORCH_CPU_INDEX": ""}, served.requests
        )


@pytest.fixture
def package_index(tmp_path_factory):
    """Empty at first. For a node that has no uv, call `add_stock(build_tools)`."""
    with serving_packages(tmp_path_factory.mktemp("index")) as index:
        yield index


@pytest.fixture(scope="session")
def build_tools():
    """A folder with the real wheels of uv and setuptools."""
    folder = LAB_DIR / "wheels" / "build-tools"
    mirror.stock(folder, "setuptools<80")  # One that a node's Python 3.9 can run.
    return folder


def git(folder, *arguments):
    """Run git as a user with no settings of their own, and return what it prints."""
    settings = ["user.name=Test", "user.email=test@example.org", "protocol.file.allow=always"]
    command = ["git", *(word for setting in settings for word in ("-c", setting)), *map(str, arguments)]
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return (
        subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.PIPE)
        .stdout.decode()
        .strip()
    )


def write_files(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def commit_files(folder, files):
    """Commit the files, starting a repository on the branch `main` if there is none. Return the commit."""
    if not (write_files(folder, files) / ".git").exists():
        git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message=Change")
    return git(folder, "rev-parse", "HEAD")


@dataclass
class GitServer:
    """Serves each repository in `folder` to whoever gives `token` as a password, under any user name."""

    folder: Path
    token: str
    address: str = ""
    logins: list[str] = field(default_factory=list)
    """Every `user:password` that was offered."""
    moved_to: str | None = None
    """An address to redirect every request to."""

    def commit(self, name, files):
        return commit_files(self.folder / name, files)

    def url(self, name):
        return f"{self.address}/{name}"


class _GitHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        served = self.server.git
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        login = base64.b64decode((self.headers["Authorization"] or "").removeprefix("Basic ")).decode()
        if login:
            served.logins.append(login)
        if served.moved_to:
            self._answer(302, {"Location": served.moved_to + self.path})
        elif login.partition(":")[2] != served.token:
            self._answer(401, {"WWW-Authenticate": 'Basic realm="git"'})
        else:
            self._run_backend(served.folder, body)

    do_POST = do_GET

    def _run_backend(self, folder, body):
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
        }
        output = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self._answer(int(headers.pop("Status", "200")[:3]), headers, content)

    def _answer(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def serving_git(folder, token="glpat-Only4Tests", host="127.0.0.1"):
    with ThreadingHTTPServer((host, 0), _GitHandler) as server:
        server.git = GitServer(folder, token, f"http://{host}:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.git
        finally:
            server.shutdown()


@pytest.fixture
def git_server(tmp_path_factory):
    with serving_git(tmp_path_factory.mktemp("git")) as server:
        yield server
