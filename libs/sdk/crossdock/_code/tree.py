"""Which files make up a working tree."""

from __future__ import annotations

import os
import stat
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import NamedTuple

from crossdock._code import git, ignoring
from crossdock.errors import Invalid

_NOT_CODE = """
.git
.hg/
.svn/
__pycache__/
*.pyc
.*_cache/
.cache/
.tox/
.nox/
.hypothesis/
.ipynb_checkpoints/
node_modules/
.DS_Store
"""
_MARKS_OF_NOT_CODE = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


class Entry(NamedTuple):
    path: str
    """From the root, with forward slashes."""
    mode: int
    size: int


def entries(root: Path, in_git: bool) -> Generator[Entry, None, None]:
    """Files, links and folders, as they are found and perhaps more than once."""
    paths = _known_to_git(root, "") if in_git else _walk(root, "", ignoring.parse(_NOT_CODE))
    real_folders = {"": True}

    def is_real_folder(path: str) -> bool:
        if path not in real_folders:
            real_folders[path] = is_real_folder(path.rpartition("/")[0]) and not (root / path).is_symlink()
        return real_folders[path]

    for path in paths:
        # Git still lists the tracked files of a folder that a link has replaced.
        if is_real_folder(path.rpartition("/")[0]) and (found := entry(root, path)):
            yield found


def entry(root: Path, path: str) -> Entry | None:
    """None for what has been deleted, and for sockets, pipes and devices."""
    try:
        status = os.lstat(os.path.join(root, path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISREG(status.st_mode):
        return Entry(path, status.st_mode, status.st_size)
    if stat.S_ISDIR(status.st_mode) or stat.S_ISLNK(status.st_mode):
        return Entry(path, status.st_mode, 0)
    return None


def _known_to_git(root: Path, prefix: str) -> Iterator[str]:
    for name in _listed(root / prefix, "--cached", "--others"):
        path = prefix + name
        yield path
        # A submodule, or another repository inside this one, is listed as a bare folder.
        if os.path.exists(os.path.join(root, path, ".git")) and not (root / path).is_symlink():
            yield from _known_to_git(root, path + "/")
    # Only this listing has empty folders, which a script may expect to write into.
    yield from (prefix + name for name in _listed(root / prefix, "--others", "--directory"))


def _listed(folder: Path, *options: str) -> Iterator[str]:
    with git.streaming(folder, "ls-files", "-z", "--exclude-standard", *options) as (output, process):
        rest = b""
        while chunk := output.read(1 << 16):
            *names, rest = (rest + chunk).split(b"\0")
            yield from (os.fsdecode(name).rstrip("/") for name in names if name != b"./")
        if process.wait():
            raise Invalid(f"git cannot list the files of {folder}", "Run `git status` there to see why.")


def _walk(root: Path, prefix: str, rules: list[ignoring.Rule]) -> Iterator[str]:
    ignore_file = root / prefix / ".gitignore"
    if ignore_file.is_file():
        rules = rules + ignoring.parse(ignore_file.read_text("utf-8-sig", "surrogateescape"), prefix)
    with os.scandir(root / prefix) as children:
        for child in children:
            path, is_folder = prefix + child.name, child.is_dir(follow_symlinks=False)
            if ignoring.ignored(rules, path, is_folder):
                continue
            if not is_folder:
                yield path
            elif not any(os.path.exists(os.path.join(child, mark)) for mark in _MARKS_OF_NOT_CODE):
                yield path
                yield from _walk(root, path + "/", rules)
