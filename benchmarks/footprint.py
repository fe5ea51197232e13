"""How soon a warm `crossdock up` is ready, and what it takes while idle."""

import asyncio
import statistics
import subprocess
import time
from contextlib import suppress

import asyncpg
import psutil

from benchmarks.installation import Installation
from crossdock_embedded import addresses, daemons, detaching, nats_server, postgres, stack
from crossdock_embedded.home import Home

STARTS = 3
IDLE_SECONDS = 30

_COLUMNS = (
    "Clusters",
    "Ready, s",
    "Postgres and NATS alone, s",
    "Ratio",
    "Idle memory (RSS), MiB",
    "Idle CPU, % of a core",
)


def measure(installation: Installation) -> list[tuple[str, ...]]:
    stack.stop(installation.home)
    fresh = Home(installation.scratch / "fresh")
    detaching.start(detaching.Options(fresh), print)
    stack.stop(fresh)
    labs = [name for name, lab in (("Slurm", installation.hpc), ("Kubernetes", installation.k8s)) if lab]
    return [_COLUMNS, _row("local only", fresh), _row(", ".join(["hosts", *labs]), installation.home)]


def _row(label: str, home: Home) -> tuple[str, ...]:
    ours, bare = [], []
    try:
        for _ in range(STARTS):
            stack.stop(home)
            bare.append(_start_bare(home))
            began = time.monotonic()
            subprocess.run(
                [*detaching.CROSSDOCK, "up", "--detach", f"--home={home.path}"],
                check=True,
                capture_output=True,
            )
            ours.append(time.monotonic() - began)
        memory, cpu = _idle(psutil.Process(home.occupant()))
    finally:
        stack.stop(home)
    mine, theirs = statistics.median(ours), statistics.median(bare)
    return (
        label,
        f"{mine:.1f}",
        f"{theirs:.2f}",
        f"{mine / theirs:.0f}",
        f"{memory / 2**20:.0f}",
        f"{cpu * 100:.1f}",
    )


def _start_bare(home: Home) -> float:
    state = addresses.load(home)

    async def until_postgres_answers() -> None:
        while True:
            with suppress(OSError, asyncpg.CannotConnectNowError):
                return await (await asyncpg.connect(state.database_url)).close()
            await asyncio.sleep(0.01)

    began = time.monotonic()
    for program in (nats_server, postgres):
        program.daemon(home, state, print).start()
    asyncio.run(until_postgres_answers())
    took = time.monotonic() - began
    daemons.stop(home, ["nats", "postgres"])
    return took


def _idle(process: psutil.Process) -> tuple[int, float]:
    time.sleep(5)
    before = sum(process.cpu_times()[:4])
    time.sleep(IDLE_SECONDS)
    return process.memory_info().rss, (sum(process.cpu_times()[:4]) - before) / IDLE_SECONDS
