"""Hatch's build hook that puts the web UI into the wheel and the sdist.

Every install from source runs it, on Python 3.9 too, and it cannot know whether the server is wanted. So unless
`CROSSDOCK_BUILD_UI=require` is set, it never fails, and soon gives up on a registry that does not answer.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SWITCH = "CROSSDOCK_BUILD_UI"
BUILT = "services/gateway/crossdock_gateway/static"
NEEDED = "Node.js 20.19, or 22.13 or later, with npm"
INSTALL = ("ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline")

_STAMP = ".sources"
_GENERATED = ("node_modules", "schema.d.ts")
IMPATIENT = ("--fetch-retries=0", "--fetch-timeout=20000")
_STEP_TIME = 180
_PING_TIME = 15


class CannotBuild(Exception):
    pass


class _TooSlow(CannotBuild):
    pass


def sources(web: Path) -> Iterator[Path]:
    for path in sorted(web.iterdir()):
        if not (path.name in _GENERATED or path.name.startswith(".")):
            yield from sources(path) if path.is_dir() else [path]


def digest(root: Path) -> str:
    whole = hashlib.sha256()
    for path in sources(root / "web"):
        whole.update(path.relative_to(root).as_posix().encode() + hashlib.sha256(path.read_bytes()).digest())
    return whole.hexdigest()


def is_built(root: Path) -> bool:
    """Vite empties its folder, so a build that was not stamped counts as none."""
    stamp = root / BUILT / _STAMP
    return stamp.is_file() and stamp.read_text() == digest(root)


def stamp(root: Path, built_from: str) -> None:
    (root / BUILT / _STAMP).write_text(built_from)


def find_npm(env: Mapping[str, str]) -> str:
    node, npm = (shutil.which(name, path=env.get("PATH")) for name in ("node", "npm"))
    if not (node and npm):
        raise CannotBuild(f"it needs {NEEDED}, and there is no {'npm' if node else 'node'} on the PATH")
    said = _run([node, "--version"], Path.cwd(), 10).strip()
    version = tuple(int(number) for number in re.findall(r"\d+", said)[:2])
    if not ((20, 19) <= version < (21,) or version >= (22, 13)):
        raise CannotBuild(f"it needs {NEEDED}, and {node} is {said}")
    return npm


def require_an_answer(npm: str, web: Path) -> None:
    """Behind a firewall that drops packets, `npm ci` would wait for its packages in turn. Any answer will do."""
    try:
        _run([npm, "ping", "--fetch-retries=0"], web, _PING_TIME)
    except _TooSlow:
        raise CannotBuild(f"npm's registry does not answer within {_PING_TIME} s") from None
    except CannotBuild:
        pass


def build_apart(root: Path, scratch: Path, patient: bool) -> Path:
    """In a copy, which leaves a checkout's own node_modules and running gateway alone."""
    npm, web = find_npm(os.environ), scratch / "web"
    shutil.copytree(root / "web", web, ignore=shutil.ignore_patterns(*_GENERATED))
    if not patient:
        require_an_answer(npm, web)
    limit = None if patient else _STEP_TIME
    _run([npm, *INSTALL, *(() if patient else IMPATIENT)], web, limit)
    _run([npm, "run", "build"], web, limit)
    if not (scratch / BUILT / "index.html").is_file():
        raise CannotBuild("`npm run build` wrote no index.html")
    stamp(scratch, digest(root))
    return scratch / BUILT


def _run(command: list[str], folder: Path, limit: float | None) -> str:
    name = " ".join([Path(command[0]).name, *command[1:2]])
    with tempfile.TemporaryFile("w+", errors="replace") as said:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=said,
                stderr=said,
                start_new_session=True,
            )
        except OSError as error:
            raise CannotBuild(f"`{name}` cannot be run: {error}") from None
        try:
            process.wait(limit)
        except subprocess.TimeoutExpired:
            raise _TooSlow(f"`{name}` took over {limit} s") from None
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
                process.wait()
        said.seek(0)
        text = said.read()
    if process.returncode:
        raise CannotBuild(f"`{name}` failed:\n{text[-2000:].strip()}")
    return text


class UiHook(BuildHookInterface):  # type: ignore[type-arg]
    _scratch: str | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        wish = os.environ.get(SWITCH) or "auto"
        if wish not in ("auto", "require", "skip"):
            raise ValueError(f'{SWITCH} is "{wish}"; it takes auto, require or skip')
        if wish == "skip" or version == "editable":  # A checkout's gateway serves what `make web` builds.
            return
        try:
            built = self._built(required=wish == "require")
        except (CannotBuild, OSError) as error:
            self._clean_up()
            if wish == "require":
                raise SystemExit(
                    f"error: the web UI cannot be built, and {SWITCH} requires it: {error}"
                ) from None
            self.app.display_warning(
                f"warning: this build has no web UI, which only a gateway needs: {error}"
            )
        else:
            place = "crossdock_gateway/static" if self.target_name == "wheel" else BUILT
            build_data["force_include"][str(built)] = place

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._clean_up()

    def _built(self, required: bool) -> Path:
        root = Path(self.root)
        if is_built(root):
            return root / BUILT
        if sys.hexversion < 0x030B0000 and not required:
            raise CannotBuild("the server does not run on this Python")
        self._scratch = tempfile.mkdtemp(prefix="crossdock-ui-")
        return build_apart(root, Path(self._scratch), patient=required)

    def _clean_up(self) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
