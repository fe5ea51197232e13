"""The CPU time and memory of some processes."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Collection
from contextlib import suppress


def cpu_seconds(pids: Collection[int]) -> float:
    """On Linux, with that of the children which they have seen end."""
    if not _has_proc():
        return sum(_seconds(clock) for clock in _ask_ps("time", pids))
    ticks = sum(int(field) for pid in pids for field in _stat(pid)[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


def memory_bytes(pids: Collection[int]) -> int:
    """On Linux, a page that several share counts once, so forked data loaders do not multiply it."""
    if not _has_proc():
        return 1024 * sum(map(int, _ask_ps("rss", pids)))
    return sum(map(_proportional_size, pids))


def _has_proc() -> bool:
    return os.path.exists("/proc/self/stat")


def _stat(pid: int) -> list[bytes]:
    """From the third field on, or nothing if the process is gone."""
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()
    return []


def _proportional_size(pid: int) -> int:
    with suppress(OSError, IndexError), open(f"/proc/{pid}/smaps_rollup", "rb") as file:
        return 1024 * int(file.read().partition(b"\nPss:")[2].split()[0])
    return sum(map(int, _stat(pid)[21:22])) * os.sysconf("SC_PAGE_SIZE")


def _ask_ps(column: str, pids: Collection[int]) -> list[str]:
    command = ["ps", "-o", f"{column}=", "-p", ",".join(map(str, pids))]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()


def _seconds(clock: str) -> float:
    """From `[[DAYS-]HOURS:]MINUTES:SECONDS`."""
    parts = reversed(clock.replace("-", ":").split(":"))
    return sum(float(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400)))
