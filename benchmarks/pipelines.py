"""How soon a pipeline's step follows the one before, and what a step costs as pipelines grow."""

import asyncio
import json
import statistics
import time
from collections.abc import Callable
from datetime import datetime
from itertools import pairwise

from benchmarks import bus_hop, load
from benchmarks.load import Client, Options, Record, Table
from crossdock._runs.run import LEAST_GAP
from deploy.lab import sleeping

_HOPS = 201
_SETUP = {
    "clusters": {"pool": sleeping.CLUSTER | {"capacity": {"cpu": 8}}},
    "queues": {"pool": {"targets": [{"cluster": "pool"}]}},
    "teams": {"team": {"queues": ["pool", "local"]}},
}


def _chain(base: str, count: int) -> list[Record]:
    return [
        {"name": f"s{number}", "base_task_id": base, "patch": {"env": {"BEFORE": f"${{s{number - 1}.id}}"}}}
        if number
        else {"name": "s0", "base_task_id": base}
        for number in range(count)
    ]


def _fan(base: str, count: int) -> list[Record]:
    side_by_side = [{"name": f"s{number}", "base_task_id": base} for number in range(count - 1)]
    return [
        *side_by_side,
        {"name": "last", "base_task_id": base, "parents": [each["name"] for each in side_by_side]},
    ]


def _functions(_: str, count: int) -> list[Record]:
    function = {"name": "add", "source": "def add(n): return n + 1", "returns": ["n"]}
    return [
        {
            "name": f"s{number}",
            "queue": "local",
            "function": function | {"arguments": {"n": f"${{s{number - 1}.n}}" if number else 0}},
        }
        for number in range(count)
    ]


_RUNS: list[tuple[str, Callable[[str, int], list[Record]], int]] = [
    ("Chain", _chain, 100),
    ("Chain", _chain, 1000),
    ("Fan", _fan, 100),
    ("Fan", _fan, 1000),
    ("Functions", _functions, 50),
]


async def measure(options: Options) -> Table:
    rows: Table = [
        ("Shape", "Steps", "End to enqueue, ms", "Bare bus hop, ms", "Ratio", "A step, all in, ms")
    ]
    async with load.installation(_SETUP, options) as client:
        draft = json.dumps({"name": "base", "command": sleeping.command(0.001)}).encode()
        base = json.loads(await client.post("team", "/tasks", draft))["id"]
        await _run(client, _chain(base, 20))
        for shape, steps_of, count in _RUNS:
            steps = steps_of(base, max(3, options.scaled(count)))
            with load.accounted(client.home, f"{shape} of {len(steps)}"):
                took, task_ids = await _run(client, steps)
            figures = ("", "", "")
            if steps_of is not _fan:
                gaps, hops = (
                    await _gaps(client, task_ids),
                    await bus_hop.measure(client.state.nats_url, _HOPS),
                )
                ratio = statistics.median(gaps) / statistics.median(hops)
                figures = (load.spread(gaps), load.spread(hops), f"{ratio:.0f}")
            rows.append((shape, f"{len(steps):,}", *figures, f"{took / len(steps) * 1000:.0f}"))
    return rows


async def _run(client: Client, steps: list[Record]) -> tuple[float, list[str]]:
    """Follows it as `PipelineController.wait` does. Returns the seconds that it took, and its tasks in order."""
    began, body = time.monotonic(), json.dumps({"name": "measured", "queue": "pool", "steps": steps}).encode()
    run, asked_at = json.loads(await client.post("team", "/pipelines", body)), 0.0
    while run["status"] == "running":
        await asyncio.sleep(asked_at + LEAST_GAP - time.monotonic())
        asked_at = time.monotonic()
        run = await client.get("team", f"/pipelines/{run['id']}?after={run['version']}")
    took = time.monotonic() - began
    if run["status"] != "completed":
        raise RuntimeError(f"the pipeline {run['status']}: {run['reason']}")
    return took, [step["task_id"] for step in (await client.get("team", f"/pipelines/{run['id']}"))["steps"]]


async def _gaps(client: Client, task_ids: list[str]) -> list[float]:
    tasks = [await client.get("team", f"/tasks/{each}") for each in task_ids]
    return [
        (
            datetime.fromisoformat(after["enqueued_at"]) - datetime.fromisoformat(before["ended_at"])
        ).total_seconds()
        for before, after in pairwise(tasks)
    ]
