"""A job's time limit, and the warning that comes before its end."""

import math
import re

from crossdock_proto.launching import Assignment
from crossdock_proto.sbatch import Directives

EARLY = 60
"""How much sooner than asked Slurm may send the warning."""
_START_AND_FINISH = 60
"""For what a task's time limit does not count: the template's first lines, and the runner's last words."""
_LONGEST_WARNING = 65535
_CLOCK = re.compile(r"(?:([0-9]{1,9})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})")


def with_time(chosen: Directives, assignment: Assignment) -> Directives:
    """The runner keeps a task's own limit, so Slurm's lies far enough behind it not to interfere.

    `--signal` is for the ends that the runner cannot foresee: a limit that only Slurm knows, and a preemption,
    whose GraceTime begins with no signal to a batch script that has not asked for one.
    """
    stated = seconds(str(chosen.get("time", ""))) or math.inf
    limit = assignment.time_limit or stated
    warning = math.ceil(min(assignment.grace, limit / 2, _LONGEST_WARNING))
    timed = dict(chosen)
    if assignment.time_limit and chosen.get("time") is not False:
        # A directive that covers the task's limit may be all that the partition allows. `--time-min` would not
        # do instead: backfill can grant just that, even on an idle cluster.
        most = stated if stated >= limit else math.inf
        timed["time"] = _clock(min(limit + warning + EARLY + _START_AND_FINISH, most))
        if (seconds(str(chosen.get("time-min", ""))) or 0) > limit:
            timed["time-min"] = _clock(limit)
    timed.setdefault("signal", f"B:TERM@{warning}")
    return timed


def seconds(clock: str) -> int | None:
    """Of a time as sbatch reads it and squeue prints it. None for anything else, such as UNLIMITED."""
    if not (found := _CLOCK.fullmatch(clock)):
        return None
    parts = [int(part) for part in found[2].split(":")]
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    return int(found[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))


def _clock(duration: float) -> str:
    """Slurm counts whole minutes."""
    hours, minutes = divmod(math.ceil(duration / 60), 60)
    days, hours = divmod(hours, 24)
    return f"{f'{days}-' if days else ''}{hours:02}:{minutes:02}:00"
