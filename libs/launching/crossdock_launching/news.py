"""Hears from the scheduler that a launcher's list has changed."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import aiohttp

from crossdock_chassis.peers import Peers
from crossdock_proto.launching import NEWS_PULSE, News
from crossdock_proto.routes import API

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=3 * NEWS_PULSE)
"""Firewalls and proxies drop a connection without a word."""
_RETRY_PERIOD = 1


async def follow(peers: Peers, kind: str, token: Callable[[], str], hear: Callable[[News], None]) -> None:
    """For ever. It logs no failure, since the next fetch of the list meets the same one and says it."""
    url = f"{peers.url('gateway')}{API}/launchers/news?kind={kind}"
    while True:
        headers = {"Authorization": f"Bearer {token()}"}
        with suppress(aiohttp.ClientError, TimeoutError):
            async with peers.session.get(url, headers=headers, timeout=_TIMEOUT) as response:
                response.raise_for_status()
                async for line in response.content:
                    if line.startswith(b"data:"):
                        hear("attempts" if line.split() == [b"data:", b"attempts"] else "all")
        await asyncio.sleep(_RETRY_PERIOD)
