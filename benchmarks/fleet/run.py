"""What 1,000 and 10,000 running tasks cost, and how Crossdock answers meanwhile."""

import asyncio
import json
import math
import multiprocessing
import os
import statistics
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection

import psutil

from benchmarks import load
from benchmarks.fleet import runners
from benchmarks.load import Client, Options, Table
from crossdock_chassis.settings import variable
from crossdock_embedded import daemons, detaching, stack, wiring
from deploy.lab import sleeping

SIZES = (1_000, 10_000)
GATEWAYS = 3
"""Each with a cluster and a process of runners. A task holds up to four of a gateway's open files."""
SETTLING_SECONDS = 60
MEASURED_SECONDS = 100
"""Whole periods of both long polls."""

_STARTS_A_SECOND = 80
_ABORTS = 11
_TEAM = "team"
_PARTS = ("gateway", "scheduler", "metrics-ingest", "other services", "postgres", "nats")
_RUNNERS = "runners"
_CLUSTERS = [f"pool-{number}" for number in range(GATEWAYS)]
_SETUP = {
    "clusters": {name: sleeping.CLUSTER | {"capacity": {"cpu": max(SIZES) * 100}} for name in _CLUSTERS},
    "queues": {name: {"targets": [{"cluster": name}]} for name in _CLUSTERS},
    "teams": {_TEAM: {"queues": _CLUSTERS}},
}


async def measure(options: Options) -> Table:
    columns = {}
    async with (
        load.bare_installation(_SETUP, replace(options, split=True)) as client,
        _fleet(client) as fleet,
    ):
        for size in map(options.scaled, SIZES):
            with load.accounted(client.home, f"Reaching {size:,} tasks"):
                await fleet.grow_to(size)
            await asyncio.sleep(SETTLING_SECONDS)
            columns[size] = await fleet.watch()
            load.say(json.dumps(columns[size], indent=1))
        with load.accounted(client.home, "Ending them"):
            await fleet.end_and_check()
    (few, small), (many, large) = columns.items()
    rows = (
        (label, _shown(small[label]), _shown(value), f"{value / small[label]:.1f}" if small[label] else "")
        for label, value in large.items()
    )
    return [("", f"{few:,} tasks", f"{many:,} tasks", "Ratio"), *rows]


def _shown(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 or value == int(value) else f"{value:.2g}"


class _Fleet:
    def __init__(self, client: Client, workers: Mapping[psutil.Process, Connection]) -> None:
        self._client = client
        self._workers = workers
        self._running: list[str] = []
        self._ended: list[str] = []

    async def grow_to(self, size: int) -> None:
        async def start(number: int) -> None:
            body = load.task_body("train", _CLUSTERS[number % GATEWAYS], 1, math.inf, 0)
            self._running.append(json.loads(await self._client.post(_TEAM, "/tasks", body))["id"])

        while (count := len(self._running)) < size:
            starting = map(start, range(count, min(size, count + _STARTS_A_SECOND)))
            await asyncio.gather(asyncio.sleep(1), *starting)
        await self._until_none("status=queued&status=pending")

    async def watch(self) -> dict[str, float]:
        await self._tallies()
        began, before, lists = time.monotonic(), self._each_part(_cpu_seconds), []
        while time.monotonic() - began < MEASURED_SECONDS:
            lists.append(await _timed(self._client.get(_TEAM, "/tasks?status=running&limit=50")))
            await asyncio.sleep(1)
        took, after, tallies = time.monotonic() - began, self._each_part(_cpu_seconds), await self._tallies()
        cpu = {part: 100 * (after[part] - before[part]) / took for part in after}
        memory = self._each_part(lambda process: process.memory_full_info().pss / 2**20)
        requests = sum((each.requests for each in tallies), Counter[str]())
        waits = [wait for each in tallies for wait in each.waits]
        aborts = [await _timed(self._abort(self._running.pop(), wait=True)) for _ in range(_ABORTS)]
        return {
            "Long polls a second": (requests["wanted"] + requests["calls"]) / took,
            "Batches a second": requests["batches"] / took,
            "Steps stored a second": len(waits) / took,
            "Failed requests": sum(each.failed for each in tallies),
            "From a step's report until it is stored, median, s": statistics.median(waits),
            "The same, slowest, s": max(waits),
            "A list of 50 running tasks, median, ms": 1000 * statistics.median(lists),
            "The same, slowest, ms": 1000 * max(lists),
            "From an abort until the task has ended, median, ms": 1000 * statistics.median(aborts),
            "**CPU, % of a core**": sum(cpu[part] for part in _PARTS),
            **{f"CPU: {part}": cpu[part] for part in _PARTS},
            "**Memory (PSS), MiB**": sum(memory[part] for part in _PARTS),
            **{f"Memory: {part}": memory[part] for part in _PARTS},
            "CPU of the simulated runners and their launchers": cpu[_RUNNERS],
        }

    async def end_and_check(self) -> None:
        """Raises unless each task ran once, and every step that it reported is stored."""
        await _for_each(self._abort, self._running)
        await self._until_none("status=running")
        steps = {task: count for each in await self._tallies() for task, count in each.steps.items()}

        async def check(task_id: str) -> None:
            stored = (await self._client.get(_TEAM, f"/tasks/{task_id}/metrics"))["series"]
            if [each["points"] for each in stored] != [steps[task_id]] * len(runners.SERIES):
                raise RuntimeError(f"task {task_id} reported {steps[task_id]} steps, and has {stored}")

        await _for_each(check, self._ended)
        async for task in self._client.tasks(_TEAM):
            if len(task["attempts"]) != 1:
                raise RuntimeError(f"task {task['id']} had {len(task['attempts'])} attempts")
        load.say(f"All {sum(steps.values()):,} steps of {len(self._ended):,} tasks are stored")

    async def _abort(self, task_id: str, *, wait: bool = False) -> None:
        self._ended.append(task_id)
        state = json.loads(await self._client.post(_TEAM, f"/tasks/{task_id}/abort"))
        while wait and state["status"] != "aborted":
            state = await self._client.get(_TEAM, f"/tasks/{task_id}/state?after={state['version']}&wait=10")

    async def _until_none(self, query: str) -> None:
        async with asyncio.timeout(600):
            while (await self._client.get(_TEAM, f"/tasks?{query}&limit=1"))["items"]:
                await asyncio.sleep(1)

    async def _tallies(self) -> list[runners.Tally]:
        for orders in self._workers.values():
            orders.send(True)
        return [await asyncio.to_thread(orders.recv) for orders in self._workers.values()]

    def _each_part(self, read: Callable[[psutil.Process], float]) -> dict[str, float]:
        totals = dict.fromkeys(_PARTS, 0.0) | {_RUNNERS: sum(map(read, self._workers))}
        for name, daemon in load.daemons_of(self._client.home).items():
            part = next((part for part in _PARTS if name.startswith(part)), "other services")
            for process in (daemon, *daemon.children()):
                with suppress(psutil.NoSuchProcess):
                    totals[part] += read(process)
        return totals


def _cpu_seconds(process: psutil.Process) -> float:
    """With those of its children that have ended."""
    return sum(process.cpu_times()[:4])


async def _timed(work: Awaitable[object]) -> float:
    began = time.monotonic()
    await work
    return time.monotonic() - began


async def _for_each(work: Callable[[str], Awaitable[None]], ids: Iterable[str]) -> None:
    async def take_turns(left: Iterator[str]) -> None:
        for each in left:
            await work(each)

    await asyncio.gather(*map(take_turns, [iter(ids)] * 4))


@asynccontextmanager
async def _fleet(client: Client) -> AsyncIterator[_Fleet]:
    context, workers = multiprocessing.get_context("spawn"), {}
    with ExitStack() as exits:
        for number, cluster in enumerate(_CLUSTERS):
            url = exits.enter_context(_gateway(client, number)) if number else client.state.url("gateway")
            tokens = {cluster: await client.new_token(cluster=cluster)}
            ours, theirs = context.Pipe()
            worker = context.Process(target=runners.serve, args=(theirs, url, tokens))
            worker.start()
            exits.callback(worker.kill)
            workers[psutil.Process(worker.pid)] = ours
        await client.until_launchers_report()
        yield _Fleet(client, workers)


@contextmanager
def _gateway(client: Client, number: int) -> Iterator[str]:
    """One more replica."""
    name, port = f"gateway-{number}", load.free_port()
    settings = wiring.environments(client.home, client.state, stack.SERVICES)["gateway"]
    env = os.environ | settings | {variable("port"): str(port)}
    daemons.Daemon(client.home, name, [*detaching.CROSSDOCK, "service", "gateway"], env).start()
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        daemons.stop(client.home, [name])
