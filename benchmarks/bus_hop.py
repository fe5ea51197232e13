"""One bare hop over JetStream: the floor under anything that travels as an event."""

import asyncio
import time

import nats
from nats.aio.msg import Msg

from crossdock_proto.base import new_id

_PAYLOAD = b"x" * 700
"""About the size of a task's event."""
_WARM_UP = 5
_PAUSE = 0.01


async def measure(nats_url: str, rounds: int) -> list[float]:
    """Seconds from each publish to a consumer on another connection having it, through a stream on disk."""
    name = f"bus-hop-{new_id()}"
    arrivals: asyncio.Queue[float] = asyncio.Queue()

    async def hear(_: Msg) -> None:
        arrivals.put_nowait(time.perf_counter())

    async with await nats.connect(nats_url) as sender, await nats.connect(nats_url) as receiver:
        jetstream = sender.jetstream()
        await jetstream.add_stream(name=name, subjects=[name])
        try:
            await receiver.jetstream().subscribe(name, stream=name, cb=hear)
            seconds = []
            for _ in range(_WARM_UP + rounds):
                await asyncio.sleep(_PAUSE)
                began = time.perf_counter()
                await jetstream.publish(name, _PAYLOAD)
                seconds.append(await asyncio.wait_for(arrivals.get(), 10) - began)
        finally:
            await jetstream.delete_stream(name)
    return seconds[_WARM_UP:]
