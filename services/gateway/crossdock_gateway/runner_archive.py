"""The runner as a zipapp: the SDK package, with a private copy of urllib3."""

import hashlib
import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import urllib3

import crossdock

_MAIN = b"from crossdock._runner.main import main\n\nmain()\n"


@dataclass(frozen=True)
class RunnerArchive:
    content: bytes
    digest: str


def build() -> RunnerArchive:
    """The same sources give the same bytes, so nodes keep their cached copy across restarts."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(_members()):
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return RunnerArchive(buffer.getvalue(), hashlib.sha256(buffer.getvalue()).hexdigest())


def _members() -> Iterator[tuple[str, bytes]]:
    yield "__main__.py", _MAIN
    yield "crossdock/_vendor/__init__.py", b""
    for package, place in ((crossdock, "crossdock"), (urllib3, "crossdock/_vendor/urllib3")):
        root = Path(package.__path__[0])
        for path in root.rglob("*.py"):
            yield f"{place}/{path.relative_to(root).as_posix()}", path.read_bytes()
    for file in distribution("urllib3").files or ():
        if file.name.startswith("LICENSE"):
            yield f"crossdock/_vendor/urllib3/{file.name}", file.read_binary()
