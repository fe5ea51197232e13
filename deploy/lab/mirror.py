"""A package index (PEP 503 and 658) over a folder of wheels, for pods and tests that reach no other."""

import base64
import functools
import hashlib
import html
import os
import re
import subprocess
import sys
import tempfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from crossdock._environment import indexes, pip_settings
from crossdock._environment.cache import locked
from crossdock._environment.requirements import canonical, name_of
from crossdock._environment.resolving import torch_cpu_index

PYTHON = "3.11"


@dataclass(frozen=True)
class Mirror:
    url: str
    env: dict[str, str]
    """Makes this the only index, whatever the machine's own pip settings are."""
    requests: list[str]
    """The paths asked for so far."""


@contextmanager
def serving(folder: Path, host: str = "127.0.0.1", login: str | None = None) -> Iterator[Mirror]:
    """Serve the wheels that are in `folder` at each request. `login`, as `user:password`, is then demanded."""
    requests: list[str] = []
    handler = functools.partial(_Handler, folder, login, requests)
    with _Server((host, 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://{login + '@' if login else ''}{host}:{server.server_port}/simple"
        env = {
            "PIP_INDEX_URL": url,
            "PIP_TRUSTED_HOST": host,
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_EXTRA_INDEX_URL": "",
            "PIP_FIND_LINKS": "",
        }
        try:
            yield Mirror(url, env, requests)
        finally:
            server.shutdown()


def stock(folder: Path, *requirements: str) -> None:
    """Download uv and the requirements, with all that they need, by this machine's pip settings."""
    wanted = sorted({"uv", *requirements})
    done = folder / f".stocked-{hashlib.sha256(repr((PYTHON, wanted)).encode()).hexdigest()[:16]}"
    with locked(folder / ".lock"):
        if done.exists():
            return
        # Wheels appear whole or not at all, even to a mirror that is already serving.
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as staging:
            pip = [
                sys.executable,
                "-m",
                "pip",
                "download",
                "--quiet",
                "--quiet",
                "--disable-pip-version-check",
            ]
            pip += [f"--python-version={PYTHON}", "--only-binary=:all:", f"--dest={staging}"]
            subprocess.run([*pip, *_cpu_torch(requirements, Path(staging)), "--", *wanted], check=True)
            for wheel in Path(staging).glob("*.whl"):
                wheel.replace(folder / wheel.name)
        done.touch()


def _cpu_torch(requirements: tuple[str, ...], scratch: Path) -> list[str]:
    """pip's options for the newest CPU build of torch, unless a requirement chooses a version."""
    named = [line for line in requirements if name_of(line) == "torch"]
    if not requirements or any(re.search("[<=~]", line.replace(">=", "")) for line in named):
        return []
    settings = pip_settings.of_site()
    pages = settings.pages("torch")
    for page in [*pages, *([f"{index}/torch/"] if named and (index := torch_cpu_index()) else [])]:
        for wheel in indexes.wheels("torch", [page], settings, print, python=PYTHON):
            if wheel.build == "cpu":
                (scratch / "cpu.txt").write_text(f"torch=={wheel.version}\n")
                return [
                    f"--constraint={scratch}/cpu.txt",
                    *([] if page in pages else [f"--find-links={page}"]),
                ]
    return []


class _Server(ThreadingHTTPServer):
    request_queue_size = 256  # uv opens 50 connections at once.


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, folder: Path, login: str | None, requests: list[str], *connection: object) -> None:
        self.folder, self.login, self.requests = folder, login, requests
        with suppress(ConnectionError):
            super().__init__(*connection)  # type: ignore[arg-type]

    def do_GET(self) -> None:
        path = unquote(urlsplit(self.path).path)
        self.requests.append(path)
        wheels = {wheel.name: wheel for wheel in sorted(self.folder.glob("*.whl"))}
        area, _, name = path.strip("/").partition("/")
        expected = self.login and "Basic " + base64.b64encode(self.login.encode()).decode()
        if expected and self.headers["Authorization"] != expected:
            self._answer(401, b"", {"WWW-Authenticate": 'Basic realm="mirror"'})
        elif area == "simple" and (links := _links(list(wheels.values()), name)):
            page = f"<!DOCTYPE html>\n<html><body>\n{links}</body></html>\n"
            self._answer(200, page.encode(), {"Content-Type": "text/html", "Cache-Control": "no-cache"})
        elif area == "files" and name in wheels:
            self._answer(200, wheels[name], {"Cache-Control": "max-age=31536000, immutable"})
        elif area == "files" and (wheel := wheels.get(name.removesuffix(".metadata"))):
            self._answer(200, _metadata(wheel), {"Cache-Control": "max-age=31536000, immutable"})
        else:
            self._answer(404, b"", {})

    do_HEAD = do_GET

    def _answer(self, status: int, body: bytes | Path, headers: dict[str, str]) -> None:
        self.send_response(status)
        length = len(body) if isinstance(body, bytes) else body.stat().st_size
        for name, value in (headers | {"Content-Length": str(length)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        if isinstance(body, bytes):
            self.wfile.write(body)
        else:
            with body.open("rb") as file:
                self.connection.sendfile(file)

    def log_message(self, format: str, *args: object) -> None:
        pass


def _links(wheels: list[Path], project: str) -> str:
    """To the project's wheels or, with no project, to every project."""
    projects = {wheel: canonical(wheel.name.partition("-")[0]) for wheel in wheels}
    if not project:
        return "".join(f'<a href="/simple/{name}/">{name}</a>\n' for name in sorted(set(projects.values())))
    return "".join(_link(w, w.stat().st_mtime_ns) for w in wheels if projects[w] == canonical(project))


@functools.cache
def _link(wheel: Path, modified: int) -> str:
    with wheel.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    python = re.search(r"^Requires-Python: *(.*)", _metadata(wheel).decode(errors="replace"), re.MULTILINE)
    requires = f' data-requires-python="{html.escape(python[1].strip())}"' if python else ""
    address = f"/files/{quote(wheel.name)}#sha256={digest}"
    return f'<a href="{address}" data-core-metadata="true"{requires}>{html.escape(wheel.name)}</a>\n'


def _metadata(wheel: Path) -> bytes:
    with zipfile.ZipFile(wheel) as archive:
        return archive.read(
            next(n for n in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n))
        )
