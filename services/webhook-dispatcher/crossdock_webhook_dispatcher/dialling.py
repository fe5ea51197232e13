"""Looks names up and opens sockets, to addresses that the guard lets through and no others."""

import asyncio
import errno
import socket
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from crossdock_chassis.problems import Invalid
from crossdock_webhook_dispatcher import destinations
from crossdock_webhook_dispatcher.destinations import ALLOWING, Network

_EARLY_PATIENCE = 2
_MOST_EARLY_LOOKUPS = 32


def _look_up(host: str) -> "Future[list[str]]":
    """In a thread of its own: names that hang would fill the loop's pool, which every service shares."""
    found: Future[list[str]] = Future()
    found.set_running_or_notify_cancel()

    def ask() -> None:
        try:
            answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
            found.set_result(list(dict.fromkeys(str(address[0]) for *_, address in answers)))
        except Exception as error:
            found.set_exception(error)

    threading.Thread(target=ask, name="webhook-lookup", daemon=True).start()
    return found


class _Resolver(AbstractResolver):
    """A connector asks once at a time for a host, however many requests wait or give up."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=socket.IPPROTO_TCP,
                flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
            )
            for address in await asyncio.wrap_future(_look_up(host))
        ]

    async def close(self) -> None:
        """It holds nothing."""


class Dialler:
    def __init__(self, allowed: Sequence[Network]) -> None:
        self._allowed = allowed
        self._early_lookups = threading.Semaphore(_MOST_EARLY_LOOKUPS)

    def session(self) -> aiohttp.ClientSession:
        """With connections of its own. It uses no proxy, which would dial where the guard cannot see."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, resolver=_Resolver(), socket_factory=self._socket_for),
            cookie_jar=aiohttp.DummyCookieJar(),
            trust_env=False,
            auto_decompress=False,
            skip_auto_headers=("Accept-Encoding",),
        )

    async def check(self, url: str) -> None:
        """Refuse now what would be refused at every try. A name that does not resolve in time passes."""
        host = destinations.host_of(url)
        addresses = [host] if destinations.is_address(host) else await self._look_up_early(host)
        if addresses and not any(destinations.may_dial(each, self._allowed) for each in addresses):
            named = host if host == addresses[0] else f"{host} is {addresses[0]}, which"
            raise Invalid(f"{named} is not a public address", ALLOWING)

    async def _look_up_early(self, host: str) -> list[str]:
        if self._early_lookups.acquire(blocking=False):
            lookup = _look_up(host)
            lookup.add_done_callback(lambda _: self._early_lookups.release())
            with suppress(OSError):
                return await asyncio.wait_for(asyncio.wrap_future(lookup), _EARLY_PATIENCE)
        return []

    def _socket_for(self, target: aiohttp.AddrInfoType) -> socket.socket:
        """The socket is then connected to exactly this address, so a name that changes gains nothing."""
        family, kind, protocol, _, (address, *_) = target
        if not destinations.may_dial(str(address), self._allowed):
            raise PermissionError(errno.EACCES, f"{address} is not a public address. {ALLOWING}")
        return socket.socket(family, kind, protocol)
