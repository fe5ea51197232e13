"""Runs the benchmarks, and writes their tables between the marks in docs/benchmarks.md."""

import argparse
import os
import platform
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import psutil
import uvloop

from benchmarks import (
    endpoint_start,
    failover,
    first_line,
    footprint,
    freed_slot,
    installation,
    kueue,
    load,
    pipelines,
    relayed_curves,
    slurm_queries,
    transfer,
    two_nodes,
    webhooks,
)
from benchmarks.fleet import run as fleet
from benchmarks.router import run as router
from benchmarks.tracking import scalars
from benchmarks.web import run as web
from deploy.lab import browser

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"

_WITH_LABS = {
    "first-line": first_line.measure,
    "footprint": footprint.measure,
    "endpoint-start": endpoint_start.measure,
    "two-nodes": two_nodes.measure,
    "relayed-curves": relayed_curves.measure,
}
_LOADS = {
    "kueue": kueue.measure,
    "freed-slot": freed_slot.measure,
    "failover": failover.measure,
    "pipelines": pipelines.measure,
    "webhooks": webhooks.measure,
    "scalars": scalars.measure,
    "fleet": fleet.measure,
    "router": router.measure,
    "slurm-queries": slurm_queries.measure,
}
NAMES = (*_WITH_LABS, *_LOADS, "transfer", "web")


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"Last measured on {os.cpu_count()} cores ({model[1] if model else platform.machine()}) and {memory:.0f} GiB, "
        f"with {platform.system()} and Python {platform.python_version()}."
    )


def _table(rows: list[tuple[str, ...]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def _publish(name: str, text: str) -> None:
    marked = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    PAGE.write_text(marked.sub(lambda found: f"{found[1]}{text}\n{found[2]}", PAGE.read_text()))


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)}. Default: all.")
    parser.add_argument("--scale", type=float, default=1, help="the share of each load to run")
    parser.add_argument(
        "--split", action="store_true", help="run those loads with a process for each service"
    )
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep the installations of `web` here, and use them again"
    )
    given = parser.parse_args()
    for name in set(given.names) - set(NAMES):
        parser.error(f'there is no benchmark "{name}"; there are {", ".join(NAMES)}')
    if not 0 < given.scale <= 100:
        parser.error("--scale must be above 0 and at most 100, such as 0.1")
    return given


def _measure(names: Collection[str], options: load.Options) -> Iterator[tuple[str, load.Table]]:
    if _WITH_LABS.keys() & names:
        with installation.running() as measured:
            yield from ((name, measure(measured)) for name, measure in _WITH_LABS.items() if name in names)
    yield from ((name, uvloop.run(measure(options))) for name, measure in _LOADS.items() if name in names)
    if "transfer" in names:
        yield "transfer", transfer.measure(options)
    if "web" in names and (reason := browser.unavailable()):
        load.say(f"Leaving out web: {reason}")
    elif "web" in names:
        yield "web", web.measure(options)


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Warm means with bytecode, as any installed package has.
    given = _arguments()
    options = load.Options(given.scale, given.split, given.keep)
    for name, rows in _measure(given.names or NAMES, options):
        print(_table(rows), end="\n\n", flush=True)
        if options == load.Options():  # The page describes no other run.
            _publish(name, _table(rows))
            _publish("machine", _machine())


if __name__ == "__main__":
    main()
