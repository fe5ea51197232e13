"""How long nothing is placed after the leading scheduler dies or freezes."""

import asyncio
import json
import os
import random
import signal
import statistics
import sys
import time
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import nats
from nats.aio.subscription import Subscription

from benchmarks import load
from benchmarks.load import Client, Options, Table
from crossdock_embedded.wiring import environments
from crossdock_proto import events
from crossdock_proto.events import AttemptState
from crossdock_proto.messages import Message
from deploy.lab import sleeping

ROUNDS = 5
FATES = {"Killed": signal.SIGKILL, "Frozen": signal.SIGSTOP}
SETUP = {
    "clusters": {"pool": sleeping.CLUSTER | {"capacity": {"cpu": 100}}},
    "queues": {"pool": {"targets": [{"cluster": "pool"}]}},
    "teams": {"team": {"queues": ["pool"]}},
}

_SETTLING = (6, 8)
"""Seconds for a thawed scheduler to learn that it lost the lead. They vary, so as to meet every phase of its checks."""
_LONGEST_WAIT = 120


async def measure(options: Options) -> Table:
    rows: Table = [("The leader is", "Placed after, s", "Slowest, s", "Just before, s")]
    async with (
        load.installation(SETUP, replace(options, split=True)) as client,
        await nats.connect(client.state.nats_url) as bus,
    ):
        placings = await bus.subscribe(events.ATTEMPT_PLACED.subject("scheduler", "pool"))
        for name, fate in FATES.items():
            before, after = [], []
            for _ in range(options.scaled(ROUNDS)):
                async with _second_leading(client) as leader:
                    before.append(await _place_one(client, placings))
                    leader.send_signal(fate)
                    after.append(await _place_one(client, placings))
            figures = (statistics.median(after), max(after), statistics.median(before))
            rows.append((name, *(f"{each:.2f}" for each in figures)))
    return rows


async def _place_one(client: Client, placings: Subscription) -> float:
    began = time.monotonic()
    task = json.loads(await client.post("team", "/tasks", load.task_body("brief", "pool", 1, 0.01, 0)))
    while True:
        delivery = await placings.next_msg(_LONGEST_WAIT)
        if AttemptState.read(Message.read(delivery.data).data).task_id == task["id"]:
            return time.monotonic() - began


@asynccontextmanager
async def _second_leading(client: Client) -> AsyncIterator[Process]:
    """Another scheduler, given the lead by freezing the first for a while."""
    first = int((client.home.folder("run") / "scheduler").read_text().split()[0])
    settings = environments(client.home, client.state, ["scheduler", "gateway"])["scheduler"]
    second = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "crossdock", "service", "scheduler"),
        env=os.environ | settings | {"CROSSDOCK_HOST": "127.0.0.2", "CROSSDOCK_LOG_LEVEL": "info"},
        stderr=PIPE,
    )
    try:
        os.kill(first, signal.SIGSTOP)
        try:
            assert second.stderr
            await asyncio.wait_for(second.stderr.readuntil(b"took the lead"), _LONGEST_WAIT)
        finally:
            os.kill(first, signal.SIGCONT)
        await asyncio.sleep(random.uniform(*_SETTLING))
        yield second
    finally:
        with suppress(ProcessLookupError):
            second.kill()
        await second.wait()
