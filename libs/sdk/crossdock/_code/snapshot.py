"""A working tree as an archive, with where it came from."""

from __future__ import annotations

import heapq
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from crossdock._code import git, tree
from crossdock._code.archive import pack, unpack
from crossdock._limits import in_units, limit
from crossdock.errors import Invalid

__all__ = ["Snapshot", "capture", "describe", "unpack"]

SIZE_LIMIT = 256 * 1024**2
FILE_LIMIT = 100_000
DIFF_LIMIT = 256 * 1024


@dataclass(frozen=True)
class Snapshot:
    archive: Path
    """Exists until the `capture` block ends."""
    root: Path
    code: dict[str, Any]
    """The fields of Code other than `snapshot`. `entry_point` is from `working_dir`, and that from `root`."""


class _Place(NamedTuple):
    root: Path
    working_dir: Path
    script: Path | None
    in_git: bool


@contextmanager
def capture(working_dir: Path, script: Path | None = None) -> Iterator[Snapshot]:
    place = _locate(working_dir, script)
    with tempfile.TemporaryDirectory(prefix="crossdock-") as folder:
        archive = Path(folder, "code.tar.gz")
        try:
            pack(place.root, _within_limits(place), archive)
        except OSError as error:
            raise Invalid(
                f"cannot take a snapshot of {place.root}: {error}",
                "List what cannot be read, or is being written, in .gitignore.",
            ) from error
        yield Snapshot(archive, place.root, _code(place))


def describe(working_dir: Path, script: Path | None = None) -> dict[str, Any]:
    return _code(_locate(working_dir, script))


def _locate(working_dir: Path, script: Path | None) -> _Place:
    """The root always holds the script. A working directory outside it is replaced by the root."""
    working_dir = working_dir.resolve()
    if not working_dir.is_dir():
        raise Invalid(f"the working directory {working_dir} does not exist", "Name an existing folder.")
    repository = _repository(working_dir)
    root = repository or working_dir
    if script:
        script = (working_dir / script).resolve()
        if not script.is_file():
            raise Invalid(f"the script {script} does not exist", "Give its path from the working directory.")
        if not (repository and script.is_relative_to(repository)):
            repository = _repository(script.parent)
            root = repository or (working_dir if script.is_relative_to(working_dir) else script.parent)
    inside = working_dir if working_dir.is_relative_to(root) else root
    return _Place(root, inside, script, in_git=bool(repository and shutil.which("git")))


def _repository(folder: Path) -> Path | None:
    for parent in (folder, *folder.parents):
        if (parent / ".git").is_file() or (parent / ".git" / "HEAD").exists():
            return parent
    return None


def _within_limits(place: _Place) -> Collection[tree.Entry]:
    most_bytes = limit("CROSSDOCK_SNAPSHOT_LIMIT", SIZE_LIMIT)
    most_files = limit("CROSSDOCK_SNAPSHOT_FILE_LIMIT", FILE_LIMIT)
    found = {}
    for path in (place.working_dir, place.script):
        if path and path != place.root:
            name = path.relative_to(place.root).as_posix()
            if needed := tree.entry(place.root, name):
                found[name] = needed
    with closing(tree.entries(place.root, place.in_git)) as entries:
        for entry in entries:
            found[entry.path] = entry
            if len(found) > most_files:
                fullest = Counter(path.partition("/")[0] for path in found).most_common(5)
                raise Invalid(
                    f"the code in {place.root} has more than {most_files:,} files; most are in "
                    + ", ".join(f"{name} ({count:,})" for name, count in fullest),
                    "List what the task does not need in .gitignore, or raise CROSSDOCK_SNAPSHOT_FILE_LIMIT.",
                )
    size = sum(entry.size for entry in found.values())
    if size > most_bytes:
        largest = heapq.nlargest(5, found.values(), key=lambda entry: entry.size)
        raise Invalid(
            f"the code in {place.root} is {in_units(size)}, over the limit of {in_units(most_bytes)}; "
            "the largest files are " + ", ".join(f"{e.path} ({in_units(e.size)})" for e in largest if e.size),
            "List them in .gitignore (with `git rm --cached` if git tracks them), "
            "or raise CROSSDOCK_SNAPSHOT_LIMIT.",
        )
    return found.values()


def _code(place: _Place) -> dict[str, Any]:
    code: dict[str, Any] = {"repository": None, "branch": None, "commit": None, "diff": ""}
    code["working_dir"] = _as_text(place.working_dir.relative_to(place.root).as_posix())
    code["entry_point"] = place.script and _as_text(os.path.relpath(place.script, place.working_dir))
    if place.in_git:
        code["branch"] = git.ask(place.root, "symbolic-ref", "--quiet", "--short", "HEAD")
        code["commit"] = git.ask(place.root, "rev-parse", "--quiet", "--verify", "HEAD")
        code["repository"] = _remote(place.root, code["branch"])
        code["diff"] = _diff(place.root) if code["commit"] else ""
    return code


def _as_text(path: str) -> str:
    try:
        return os.fsencode(path).decode()
    except UnicodeError:
        raise Invalid(f"the name {path!r} is not UTF-8, so a task cannot record it", "Rename it.") from None


def _remote(root: Path, branch: str | None) -> str | None:
    remotes = (git.ask(root, "remote") or "").split()
    followed = git.ask(root, "config", "--get", f"branch.{branch}.remote") if len(remotes) > 1 else None
    name = next((name for name in (followed, "origin", *remotes) if name in remotes), None)
    url = name and git.ask(root, "config", "--get", f"remote.{name}.url")
    return git.without_credentials(url) if url else None


def _diff(root: Path) -> str:
    options = ("--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/")
    with git.streaming(root, "-c", "core.bigFileThreshold=8m", "diff", *options, "HEAD", "--") as (output, _):
        diff = output.read(DIFF_LIMIT + 1)
    text = diff[:DIFF_LIMIT].decode(errors="replace").replace("\0", "\ufffd")
    return text + f"\n[cut at {in_units(DIFF_LIMIT)}]\n" if len(diff) > DIFF_LIMIT else text
