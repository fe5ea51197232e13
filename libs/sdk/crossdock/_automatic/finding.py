"""Looks for files of metrics under a folder, with a bound on the effort: it may hold a data set too."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from crossdock._automatic import csv_files, event_files
from crossdock._automatic.places import Place

MOST_ENTRIES = 100_000
MOST_IN_A_FOLDER = 10_000
_NEVER_IN = ("__pycache__", "node_modules", "site-packages")


class Found(NamedTuple):
    files: list[str]
    whole: bool
    """False if a bound cut the search short."""


def is_csv(path: str) -> bool:
    return os.path.basename(path).lower() == csv_files.NAME


def walk(root: str) -> Found:
    """The shallowest first. It follows no link, and enters no hidden folder."""
    files, folders, room, whole = [], deque([root]), MOST_ENTRIES, True
    while folders and room > 0:
        with suppress(OSError), os.scandir(folders.popleft()) as listing:
            for entry in islice(listing, MOST_IN_A_FOLDER):
                room, name = room - 1, entry.name
                if entry.is_dir(follow_symlinks=False):
                    if not name.startswith(".") and name not in _NEVER_IN:
                        folders.append(entry.path)
                elif ".tfevents." in name or name.lower() == csv_files.NAME:
                    files += [entry.path] * entry.is_file(follow_symlinks=False)
            whole &= next(listing, None) is None
    return Found(sorted(files), whole and not folders)


def ends(files: Iterable[str], before: int | None = None) -> dict[str, Place]:
    """Where each file ends now. With `before`, in nanoseconds since 1970, only those untouched since then."""
    found = {}
    for path in files:
        with suppress(OSError):
            if before is None or os.stat(path).st_ctime_ns < before:
                found[path] = csv_files.end_of(path) if is_csv(path) else event_files.end_of(path)
    return found
