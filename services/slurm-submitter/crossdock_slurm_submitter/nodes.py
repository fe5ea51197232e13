"""A job of several nodes: its directives, the step that starts a runner on each, and what Slurm says of them."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from crossdock_proto.resources import MOST_NODES
from crossdock_proto.sbatch import Directives

WARNING = "URG"
"""Slurm's warning to a step reaches every process in it, and SIGTERM to srun kills the step. So the warning is a
signal that processes ignore, which the shell on each node turns into a SIGTERM for its runner alone."""

VARIABLES = (
    'export CROSSDOCK_JOB="$SLURM_JOB_ID" CROSSDOCK_NODE_RANK="$SLURM_NODEID"',
    'export CROSSDOCK_NODE_ADDRESS="${CROSSDOCK_NODE_ADDRESS:-$(uname -n)}"',
)
SRUN_DEFAULTS = "export SLURM_EXPORT_ENV=ALL SLURM_KILL_BAD_EXIT=0 SLURM_WAIT=0"
"""For a template's own srun."""

_WARNED = 143
"""How every node's shell exits after the warning."""
_TASK_ENDED = re.compile(
    r"^srun: error: (?P<node>\S+): tasks? (?P<rank>[0-9]{1,9})[-,0-9]*: "
    r"(?:Exited with exit code (?P<code>[0-9]{1,9})|.+)$",
    re.MULTILINE,
)
_NODE_FAILED = re.compile(r"srun: error: Node failure on (\S+)")
_OUT_OF_MEMORY = re.compile(r"^ *([0-9]{1,9}): .*(?:Detected \d+ oom|exceeded memory limit)", re.I | re.M)
_MOST_RANGES = 5


def srun(nodes: int) -> str:
    """Each option overrides a default that a site or a release of Slurm may have."""
    return (
        f"srun --nodes={nodes} --ntasks={nodes} --ntasks-per-node=1"
        # All of the node's share, whether or not this release passes --cpus-per-task on from sbatch.
        " --whole --overlap --cpu-bind=none"
        # The runners stop each other, and MPI is theirs to start.
        " --kill-on-bad-exit=0 --wait=0 --mpi=none --export=ALL --input=none --label"
    )


def for_one_node(directives: Directives) -> Directives:
    """What directives that were written for some number of nodes and tasks give a node, as one task's."""
    nodes = _count(directives, "nodes") or 1
    tasks = _count(directives, "ntasks-per-node") or -(-(_count(directives, "ntasks") or 1) // nodes)
    kept = {
        option: value
        for option, value in directives.items()
        if option not in ("nodes", "gpus", "gpus-per-task") and not option.startswith("ntasks")
    }
    if cpus := _count(directives, "cpus-per-task"):
        kept["cpus-per-task"] = str(cpus * tasks)
    for option, times, among in (("gpus", 1, nodes), ("gpus-per-task", tasks, 1)):
        if found := re.fullmatch(r"(.*:)?([0-9]+)", str(directives.get(option))):
            kept["gpus-per-node"] = f"{found[1] or ''}{-(-int(found[2]) * times // among)}"
    return kept


def _count(directives: Directives, option: str) -> int | None:
    found = re.match(r"[0-9]+", str(directives.get(option)))
    return int(found[0]) if found else None


def warning(signal: str) -> str:
    """A value of `--signal`, as one for runners that srun has started."""
    named, at, seconds = signal.partition("@")
    may_overlap_reservation = "R" in named.rpartition(":")[0].upper()
    return ("R:" if may_overlap_reservation else "") + WARNING + at + seconds


@dataclass(frozen=True)
class Trouble:
    rank: int | None
    node: str | None
    exit_code: int | None = None

    @property
    def where(self) -> str:
        if self.rank is None:
            return f"on {self.node}"
        return f"on node {self.rank} ({self.node})" if self.node else f"on node {self.rank}"


def first_trouble(log: str, hostlist: str) -> Trouble | None:
    """The node that srun complained of first."""
    names = hosts(hostlist)
    if found := _NODE_FAILED.search(log):
        name = hosts(found[1])[0]
        return Trouble(names.index(name) if name in names else None, name[:200])
    if found := _OUT_OF_MEMORY.search(log):
        rank = int(found[1])
        return Trouble(rank, names[rank] if rank < len(names) else None)
    for found in _TASK_ENDED.finditer(log):
        code = int(found["code"]) if found["code"] else None
        if code != _WARNED:
            return Trouble(int(found["rank"]), found["node"][:200], code)
    return None


def hosts(hostlist: str) -> list[str]:
    """The first names in a list like `gpu[08-10,12],rack[1-2]n1`, in order."""
    return list(itertools.islice(_names(hostlist), MOST_NODES)) or [""]


def _names(hostlist: str) -> Iterator[str]:
    """A job can write anything into its log, so a name has few ranges, and no range is written out whole."""
    for entry in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", hostlist):
        parts = re.split(r"\[([-,0-9]*)\]", entry, maxsplit=_MOST_RANGES)
        choices = [_numbers(part) if index % 2 else [part[:200]] for index, part in enumerate(parts)]
        yield from map("".join, itertools.product(*choices))


def _numbers(ranges: str) -> list[str]:
    numbers = (
        str(number).zfill(len(first))
        for first, last in re.findall(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", ranges)
        for number in range(int(first), int(last or first) + 1)
    )
    return list(itertools.islice(numbers, MOST_NODES))
