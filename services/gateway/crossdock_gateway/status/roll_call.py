"""Asks every replica of every service how it is."""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

import aiohttp
from nats.aio.msg import Msg

from crossdock_chassis.bus import BUS_ERRORS, Bus
from crossdock_chassis.peers import Peers
from crossdock_proto.base import new_id
from crossdock_proto.status import ROLL_CALL, Presence, presence_subject

_PATIENCE = 3
_FOR_OTHER_REPLICAS = 0.5
"""Seconds after each service has answered once. Nothing says how many replicas there should be."""
_PROBE_TIMEOUT = aiohttp.ClientTimeout(total=3)


async def call(bus: Bus, expected: Collection[str]) -> defaultdict[str, list[Presence]]:
    answers: defaultdict[str, list[Presence]] = defaultdict(list)
    word, all_heard = new_id(), asyncio.Event()

    async def hear(delivery: Msg) -> None:
        answers[delivery.subject.split(".")[-2]].append(Presence.read(delivery.data))
        if answers.keys() >= set(expected):
            all_heard.set()

    if bus.client.is_connected:
        with suppress(*BUS_ERRORS):
            subscription = await bus.client.subscribe(presence_subject("*", word), cb=hear)
            try:
                await bus.client.publish(ROLL_CALL, word.encode())
                await asyncio.wait_for(all_heard.wait(), _PATIENCE)
                await asyncio.sleep(_FOR_OTHER_REPLICAS)
            finally:
                await subscription.unsubscribe()
    return answers


async def why_silent(peers: Peers, service: str) -> str:
    """One that answers at its address is cut off from NATS, or the gateway is."""
    try:
        async with peers.session.get(f"{peers.url(service)}/healthz", timeout=_PROBE_TIMEOUT) as answer:
            answer.raise_for_status()
    except (aiohttp.ClientError, TimeoutError):
        return "does not answer"
    return "runs, but does not answer over NATS"
