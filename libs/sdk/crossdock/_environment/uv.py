"""Finding, fetching and running uv."""

from __future__ import annotations

import io
import os
import re
import secrets
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from crossdock._environment import indexes, machine
from crossdock._environment.cache import locked
from crossdock._environment.pip_settings import PipSettings
from crossdock._environment.requirements import redacted
from crossdock.errors import CrossdockError, Invalid, Unavailable

OLDEST = (0, 8)
# These would turn uv to another Python or folder, or tie an environment to uv's cache.
_DROPPED = (
    "UV_PYTHON",
    "UV_SYSTEM_PYTHON",
    "UV_MANAGED_PYTHON",
    "UV_PROJECT",
    "UV_WORKING_DIR",
    "UV_LINK_MODE",
)
# A line for each package would bury the task's own output. The versions are in the task's record.
_ROUTINE = re.compile(r" [-+~] \S| Downloaded \S")
_UNREACHABLE = re.compile(r"Failed to (fetch|download)\b(?! and build)|error sending request")


class Unsatisfiable(Invalid):
    """No set of versions meets the requirements."""


@dataclass(frozen=True)
class Uv:
    program: str
    cache: Path
    folder: Path
    settings: PipSettings
    log: Callable[[str], None]

    def run(self, *arguments: str, quiet: bool = False) -> list[str]:
        """Return what uv printed. Unless `quiet`, what is worth reading also goes to the log as it comes."""
        variables = {
            name: value for name, value in self.settings.uv_variables().items() if name not in _DROPPED
        }
        variables |= {
            "UV_CACHE_DIR": str(self.cache),
            "UV_PYTHON_DOWNLOADS": "never",
            "GIT_TERMINAL_PROMPT": "0",
            "CROSSDOCK_BUILD_UI": "skip",  # A task that lists Crossdock's git URL wants the SDK.
        }
        lines = []
        with subprocess.Popen(
            [self.program, "--color=never", "--no-progress", *arguments],
            cwd=self.folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process:
            for line in process.stdout or ():
                lines.append(redacted(line.rstrip()))
                if not (quiet or _ROUTINE.match(line)):
                    self.log(lines[-1])
        if process.returncode:
            raise _failure(lines, process.returncode)
        return lines


def find(cache: Path, settings: PipSettings, log: Callable[[str], None]) -> str:
    """The node's own uv if it is recent enough, else one from the site's package index."""
    for folder in (None, os.path.dirname(sys.executable)):
        if (program := shutil.which("uv", path=folder)) and _works(program):
            return os.path.abspath(program)
    fetched = cache / "programs" / f"uv-{sys.platform}-{machine.architecture()}"
    with locked(fetched.with_suffix(".lock"), waiting=lambda: log("Waiting for another task to fetch uv")):
        if not _works(str(fetched)):
            _fetch(fetched, settings, log)
    return str(fetched)


def _works(program: str) -> bool:
    try:
        answer = subprocess.run([program, "--version"], capture_output=True, stdin=subprocess.DEVNULL).stdout
    except OSError:
        return False
    version = re.match(rb"uv (\d+)\.(\d+)", answer)
    return bool(version and (int(version[1]), int(version[2])) >= OLDEST)


def _fetch(program: Path, settings: PipSettings, log: Callable[[str], None]) -> None:
    remedy = "Put uv on the node's PATH, or set PIP_INDEX_URL for the cluster to an index that has it."
    pages = settings.pages("uv")
    wheel = next(iter(indexes.wheels("uv", pages, settings, log)), None)
    if not wheel or wheel.release < OLDEST:
        raise Unavailable(redacted(f"found no uv 0.8 or later {' or at '.join(['on PATH', *pages])}"), remedy)
    log(redacted(f"Fetching uv {wheel.version} from {wheel.page}"))
    partial = program.with_suffix("." + secrets.token_hex(8))
    try:
        with zipfile.ZipFile(io.BytesIO(indexes.download(wheel, settings))) as archive:
            partial.write_bytes(archive.read(f"uv-{wheel.version}.data/scripts/uv"))
        partial.chmod(0o755)
        partial.replace(program)
    except (OSError, zipfile.BadZipFile, KeyError) as error:
        partial.unlink(missing_ok=True)
        raise Unavailable(redacted(f"cannot fetch uv from {wheel.url}: {error}"), remedy) from None


def _failure(lines: list[str], status: int) -> CrossdockError:
    start = next((n for n, line in enumerate(lines) if line.lstrip().startswith(("error", "\u00d7"))), 0)
    said = "\n".join(lines[start:]).strip().rstrip(".") or f"it ended with status {status}"
    if len(said) > 3000:
        said = f"{said[:1000]}\n...\n{said[-2000:]}"
    message = f"uv could not build the environment: {said}"
    if "No solution found" in said:
        return Unsatisfiable(message, "Correct the requirements, or add the index that has them.")
    if _UNREACHABLE.search(said):
        return Unavailable(message, "Check that the node can reach its package index (PIP_INDEX_URL).")
    return Invalid(message, "Correct the requirements, or use an image that already has the package.")
