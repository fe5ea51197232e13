"""Kueue's baseline load, through the gateway, the bus and Postgres."""

import asyncio
import statistics
import time
from dataclasses import dataclass
from datetime import datetime

from benchmarks import load
from benchmarks.load import Client, Options, Record, Table
from deploy.lab import sleeping


@dataclass(frozen=True)
class Kind:
    """One of the three kinds of task that each team submits."""

    count: int
    size: int
    seconds: float
    priority: int
    every: float


KINDS = (Kind(350, 1, 0.2, 50, 0.1), Kind(100, 5, 0.5, 100, 0.5), Kind(50, 20, 1, 200, 1.2))
CLUSTERS = [f"pool-{number}" for number in range(5)]
CAPACITY = 120
TEAMS = {f"{cluster}-team-{number}": cluster for cluster in CLUSTERS for number in range(6)}
SETUP = {
    "clusters": {name: sleeping.CLUSTER | {"capacity": {"cpu": CAPACITY}} for name in CLUSTERS},
    "queues": {name: {"targets": [{"cluster": name}]} for name in CLUSTERS},
    "teams": {
        team: {"queues": [queue], "guaranteed": {"cpu": 20}, "limit": {"cpu": CAPACITY}}
        for team, queue in TEAMS.items()
    },
}

_LONGEST_STALL = 300
_COLUMNS = (
    "Tasks",
    "Total, s",
    "Work alone, s",
    "Ratio",
    "Use, %",
    "Preemptions",
    *(f"Mean wait at size {kind.size}, s" for kind in KINDS),
)


async def measure(options: Options) -> Table:
    async with load.installation(SETUP, options) as client:
        with load.accounted(client.home, "The load"):
            began = time.time()
            await asyncio.gather(
                *(_submit(client, team, kind, options, began) for team in TEAMS for kind in KINDS)
            )
            load.say(f"The last task was submitted after {time.time() - began:.1f} s")
            for team in TEAMS:
                await _until_done(client, team)
            while any(each["used"]["cpu"] for each in (await client.get(None, "/clusters"))["items"]):
                await asyncio.sleep(0.2)
        tasks = [task for team in TEAMS async for task in client.tasks(team)]
    return [_COLUMNS, _row(tasks, options, began)]


async def _submit(client: Client, team: str, kind: Kind, options: Options, began: float) -> None:
    """Each task is named for when it is due, so that a slow answer to the one before counts as its wait."""
    for number in range(options.scaled(kind.count)):
        due = number * kind.every
        await asyncio.sleep(max(0, began + due - time.time()))
        await client.post(
            team, "/tasks", load.task_body(f"{due:.3f}", TEAMS[team], kind.size, kind.seconds, kind.priority)
        )


async def _until_done(client: Client, team: str) -> None:
    least, deadline = None, 0.0
    while True:
        [queue] = (await client.get(team, "/queues"))["items"]
        if not (left := queue["queued"] + queue["active"]):
            return
        if left != least:
            least, deadline = left, time.monotonic() + _LONGEST_STALL
        elif time.monotonic() > deadline:
            raise RuntimeError(f"none of the {left} tasks of {team} has ended for {_LONGEST_STALL} s")
        await asyncio.sleep(1)


def _row(tasks: list[Record], options: Options, began: float) -> tuple[str, ...]:
    expected = len(TEAMS) * sum(options.scaled(kind.count) for kind in KINDS)
    if (completed := sum(task["status"] == "completed" for task in tasks)) != expected:
        raise RuntimeError(f"only {completed} of {expected} tasks completed")
    attempts = [attempt for task in tasks for attempt in task["attempts"]]
    room = CAPACITY * len(CLUSTERS)
    total = max(_at(each["released_at"]) for each in attempts) - began
    work = len(TEAMS) * sum(options.scaled(kind.count) * kind.size * kind.seconds for kind in KINDS) / room
    held = sum(
        each["resources"]["cpu"] * (_at(each["released_at"]) - _at(each["created_at"])) for each in attempts
    )
    waits = (
        statistics.fmean(
            _at(task["attempts"][0]["created_at"]) - began - float(task["name"])
            for task in tasks
            if task["resources"]["cpu"] == kind.size
        )
        for kind in KINDS
    )
    return (
        f"{len(tasks):,}",
        f"{total:.1f}",
        f"{work:.3g}",
        f"{total / work:.2f}",
        f"{100 * held / room / total:.0f}",
        f"{sum(each['outcome'] == 'requeued' for each in attempts):,}",
        *(f"{wait:.1f}" for wait in waits),
    )


def _at(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
