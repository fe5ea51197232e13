"""Runs the comparison in a network namespace that has only loopback, since LiteLLM may dial out.

To profile the router, leave the slow peer out: `python -m benchmarks.router.run --scale 0.3 --no-litellm`.
"""

import argparse
import asyncio
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.load import Options, Table, say
from benchmarks.router import ours, peers
from benchmarks.router.comparison import Comparison
from crossdock_chassis import open_files
from crossdock_embedded.home import Home

REVOCATIONS = 50

_ROOT = Path(__file__).parents[2]


async def measure(options: Options, *, with_litellm: bool = True) -> Table:
    """In a thread, which Ctrl-C does not cancel: the folder, with its process ids, must outlast the comparison."""
    return await asyncio.to_thread(_compare_apart, options, with_litellm)


def _compare_apart(options: Options, with_litellm: bool) -> Table:
    python = peers.install()
    with tempfile.TemporaryDirectory(prefix="crossdock-bench-") as scratch:
        ours.fetch_programs(Home(Path(scratch, "home")))
        cut_off = ["unshare", "--net", *(["--map-current-user", "--keep-caps"] if os.geteuid() else [])]
        command = [*cut_off, sys.executable, "-m", "benchmarks.router.run", f"--inside={scratch}"]
        command += [f"--scale={options.scale}", f"--litellm={python}" if with_litellm else "--no-litellm"]
        subprocess.run(command, cwd=_ROOT, check=True)
        return [tuple(row) for row in json.loads(Path(scratch, "table.json").read_text())]


def _compare(options: Options, folder: Path, litellm_python: str | None) -> Table:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    open_files.raise_limit()
    with ExitStack() as exits:
        bare, router = exits.enter_context(ours.running(Home(folder / "home")))
        say(f"The router is process {router.process.pid}")
        upstream = urlsplit(bare.url).netloc
        targets = [bare, exits.enter_context(peers.nginx(folder, upstream))]
        if litellm_python:
            targets.append(exits.enter_context(peers.litellm(litellm_python, folder, upstream)))
        comparison = Comparison([*targets, router], options, folder)
        table = comparison.table()
        ours.check_metering(router, comparison.answered, comparison.abandoned)
        seconds = ours.revocations(router, options.scaled(REVOCATIONS))
    taken = f"{statistics.median(seconds) * 1000:.0f} / {max(seconds) * 1000:.0f}"
    say(f"Revoking took {taken} ms")
    return [*table, ("Revoking a key, median / slowest, ms", *[""] * len(targets), taken)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.router.run", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="the share of each load to run")
    parser.add_argument("--no-litellm", action="store_true")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--litellm", help=argparse.SUPPRESS)
    given = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if given.inside:
        for ending in (signal.SIGTERM, signal.SIGHUP):  # The servers are in process groups of their own.
            signal.signal(ending, signal.default_int_handler)
        table = _compare(Options(given.scale), given.inside, given.litellm)
        (given.inside / "table.json").write_text(json.dumps(table))
    else:
        asyncio.run(measure(Options(given.scale), with_litellm=not given.no_litellm))


if __name__ == "__main__":
    main()
