"""How soon after its commit an event reaches a webhook's receiver."""

import asyncio
import json
import os
import random
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from unittest.mock import patch

from aiohttp import web

from benchmarks import bus_hop, load
from benchmarks.load import Options, Table
from deploy.lab import sleeping

ROUNDS = 201

_WARM_UP = 10
_LONGEST_WAIT = 60
_SETUP = {
    "clusters": {"pool": sleeping.CLUSTER | {"capacity": {"cpu": 1}}},
    "queues": {"pool": {"targets": [{"cluster": "pool"}]}},
    "teams": {"team": {"queues": ["pool"]}},
}


async def measure(options: Options) -> Table:
    rounds, delays = max(2, options.scaled(ROUNDS)), asyncio.Queue[float]()
    with patch.dict(os.environ, CROSSDOCK_WEBHOOK_NETWORKS="127.0.0.1/32"):
        async with load.installation(_SETUP, options) as client, _receiver(delays) as url:
            await client.post(
                "team", "/webhooks", json.dumps({"url": url, "types": ["task.created"]}).encode()
            )
            seconds = []
            for _ in range(_WARM_UP + rounds):
                await asyncio.sleep(random.uniform(0.03, 0.07))
                await client.post("team", "/tasks", b'{"name": "draft"}')
                seconds.append(await asyncio.wait_for(delays.get(), _LONGEST_WAIT))
            hops = await bus_hop.measure(client.state.nats_url, rounds)
    delivered = seconds[_WARM_UP:]
    ratio = statistics.median(delivered) / statistics.median(hops)
    return [
        ("Commit to receiver, ms", "Slowest, ms", "One bare bus hop, ms", "Ratio"),
        (load.spread(delivered), f"{max(delivered) * 1000:.0f}", load.spread(hops), f"{ratio:.0f}"),
    ]


@asynccontextmanager
async def _receiver(delays: asyncio.Queue[float]) -> AsyncIterator[str]:
    async def take(request: web.BaseRequest) -> web.Response:
        body, arrived = await request.read(), time.time()
        delays.put_nowait(arrived - datetime.fromisoformat(json.loads(body)["time"]).timestamp())
        return web.Response(status=204)

    runner = web.ServerRunner(web.Server(take, access_log=None))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()
