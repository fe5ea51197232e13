"""Which of a task's descriptions of its packages counts."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crossdock._environment import pins
from crossdock._environment.requirements import (
    Requirements,
    expanded,
    name_of,
    parse,
    read_text,
    without_logins,
)


@dataclass(frozen=True)
class Source:
    label: str
    folder: Path
    """Where uv runs: relative paths start here, and the project's own uv settings are found from here."""
    requirements: Requirements = field(default_factory=Requirements)
    project: bool = False
    """The folder's pyproject.toml lists the requirements."""
    lock: Path | None = None
    observed: bool = False
    """Nobody chose these versions, so they may give way."""

    def digest(self, root: Path) -> str:
        """Equal for equal requests, wherever the code lies and whatever the credentials are."""
        wanted = self.requirements
        texts = [
            sorted(wanted.lines),
            sorted(wanted.constraints),
            [" ".join(pair) for pair in wanted.options],
        ]
        files = [self.lock] if self.lock else []
        files += self.settings_files(root)
        if self.project:
            files.append(self.folder / "pyproject.toml")
        has_paths = self.project or any(name_of(line) is None or "file:" in line for line in wanted.lines)
        facts = [
            [[without_logins(expanded(line)) for line in lines] for lines in texts],
            [hashlib.sha256(path.read_bytes()).hexdigest() for path in files],
            self.folder.relative_to(root).as_posix() if has_paths else None,
            self.observed,
        ]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]

    def settings_files(self, root: Path) -> list[Path]:
        """The project's files that hold settings for uv, such as its own indexes."""
        found = []
        for folder in _up_to(root, self.folder):
            if (folder / "uv.toml").is_file():
                found.append(folder / "uv.toml")
            if has_table(folder, r"tool\.uv"):
                found.append(folder / "pyproject.toml")
        return found


def choose(packages: dict[str, Any], root: Path, working_dir: Path) -> Source | None:
    """None if there is nothing to install."""
    if packages.get("file"):
        source = _file(root / packages["file"], root, working_dir)
    elif packages.get("requirements") is not None:
        source = Source("the task's requirements", working_dir, parse(packages["requirements"], working_dir))
    elif found := _project_file(root, working_dir):
        source = _file(found, root, found.parent)
    elif observed := packages.get("in_use") or packages.get("resolved"):
        lines = [pins.public(line) for line in pins.by_name(observed["requirements"]).values()]
        source = Source("the packages in use", working_dir, Requirements(lines), observed=True)
    else:
        return None
    source.requirements.lines[:] = [
        line for line in source.requirements.lines if name_of(line) != "crossdock"
    ]
    return source if source.project or source.requirements.lines else None


def has_table(folder: Path, name: str) -> bool:
    """Whether the folder's pyproject.toml has a table that matches `name`, or one inside it."""
    path = folder / "pyproject.toml"
    return path.is_file() and bool(re.search(rf"^\s*\[+\s*{name}\s*[\].]", read_text(path), re.MULTILINE))


def _up_to(root: Path, folder: Path) -> list[Path]:
    return [parent for parent in (folder, *folder.parents) if parent.is_relative_to(root)]


def _project_file(root: Path, working_dir: Path) -> Path | None:
    for folder in _up_to(root, working_dir):
        is_project = has_table(folder, r"(project|tool\.poetry)")
        if is_project and (folder / "uv.lock").is_file():
            return folder / "uv.lock"
        # A Mac finds Requirements.txt under either name, so its author may never have noticed.
        for name in ("requirements.txt", "Requirements.txt", "REQUIREMENTS.txt", "REQUIREMENTS.TXT"):
            if (folder / name).is_file():
                return folder / name
        if is_project:
            return folder / "pyproject.toml"
    return None


def _file(path: Path, root: Path, folder: Path) -> Source:
    label = path.relative_to(root).as_posix()
    if path.name not in ("uv.lock", "pyproject.toml"):
        return Source(label, folder, parse(read_text(path), path.parent))
    read_text(path.with_name("pyproject.toml"))
    locks = (
        parent / "uv.lock"
        for parent in _up_to(root, path.parent)
        if parent == path.parent or has_table(parent, r"tool\.uv\.workspace")
    )
    return Source(label, path.parent, project=True, lock=next(filter(Path.is_file, locks), None))
