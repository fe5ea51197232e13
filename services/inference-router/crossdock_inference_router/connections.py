"""HTTP/1.1 connections to one replica.

They stand on httptools, not on aiohttp's client: that doubles the processor time of a request, and does not tell
a connection that was closed while idle from a replica that died at work.
"""

import asyncio
import socket
import ssl
import time
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from typing import Any, cast

import httptools

from crossdock._serving import encryption
from crossdock_proto.routing import Address

CONNECT_TIMEOUT = 3.0
IDLE_LIMIT = 2.0
"""Below the five seconds after which the engines close an idle connection, so that no request meets that."""
PARTING_SILENCE = 1.0
"""The silence limit on a replica that has left the routes."""

TICK = 0.5
_MOST_BUFFERED = 64 * 1024
_LONGEST_HEAD = 64 * 1024
# A busy engine's kernel answers these probes and a vanished one's does not, which no health check can tell apart.
_PROBES = {"TCP_KEEPIDLE": 3, "TCP_KEEPINTVL": 1, "TCP_KEEPCNT": 5}
_UNACKNOWLEDGED_MS = 5000


class Cause(Enum):
    STALE = auto()
    """A connection from the pool was closed before any answer, perhaps before the request arrived."""
    LOST = auto()
    SILENT = auto()
    GARBLED = auto()
    STOPPING = auto()


class Broken(Exception):
    def __init__(self, cause: Cause) -> None:
        self.cause = cause


def tune(sock: Any, options: dict[str, int]) -> None:
    """Set those of the TCP options that this system has."""
    for name, value in options.items():
        with suppress(AttributeError, OSError, ValueError):  # The last is uvloop's for a closed socket.
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


class Connection(asyncio.Protocol):
    """One exchange at a time: `send`, then `read` to the end, then `release`."""

    def __init__(self, owner: "Connections") -> None:
        self.status = 0
        self.content_type = b""
        self.complete = False
        """All of the answer has arrived, though it may not have been read."""
        self.framed = False
        """The answer states where it ends. If not, a crash looks like its end."""
        self._owner = owner
        self._loop = asyncio.get_running_loop()
        self._parser: Any = httptools.HttpResponseParser(self)
        self._pieces: list[bytes] = []
        self._buffered = self._received = self._exchanges = 0
        self._waiter: asyncio.Future[None] | None = None
        self._cause: Cause | None = None
        self._busy = self._paused = self._reusable = False
        self._silence_limit = IDLE_LIMIT
        self._heard_at = time.monotonic()

    def send(self, head: bytes, body: bytes, silence_limit: float) -> None:
        self.status, self.content_type, self.complete, self.framed = 0, b"", False, False
        self._busy, self._received, self._silence_limit = True, 0, silence_limit
        self._exchanges += 1
        self._heard_at = time.monotonic()
        self._owner.busy.add(self)
        if self._transport.is_closing():
            self.cut(Cause.LOST)
        else:
            self._transport.writelines((head, body))

    async def read(self) -> bytes:
        """What has come of the body since the last call, and nothing only at its end. Raises `Broken`."""
        while not self._pieces:
            if self.complete:
                return b""
            if self._cause:
                raise Broken(self._cause)
            self._waiter = self._loop.create_future()
            await self._waiter
        piece = b"".join(self._pieces)
        self._pieces.clear()
        self._buffered = 0
        if self._paused and not self._cause:
            self._paused, self._heard_at = False, time.monotonic()
            self._transport.resume_reading()
        return piece

    @property
    def exhausted(self) -> bool:
        return self.complete and not self._pieces

    def release(self) -> None:
        """Closing in mid-answer is what tells the engine to stop its work."""
        self._busy = False
        self._owner.busy.discard(self)
        settled = self.exhausted and not self._cause and not self._transport.get_write_buffer_size()
        if settled and self._reusable and not self._owner.parted:
            self._silence_limit, self._heard_at = IDLE_LIMIT, time.monotonic()
            self._owner.idle[self] = None
        else:
            self.cut(Cause.LOST)

    def cut(self, cause: Cause) -> None:
        self._cause = self._cause or cause
        self._owner.idle.pop(self, None)
        self._transport.abort()
        self._wake()

    def insist(self) -> None:
        """Have the kernel give up soon on bytes that are not acknowledged, during which it sends no probes.

        Not for every connection: it would also cut a busy engine that leaves a long prompt unread.
        """
        tune(self._transport.get_extra_info("socket"), {"TCP_USER_TIMEOUT": _UNACKNOWLEDGED_MS})

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._timer = self._loop.call_later(TICK, self._check_silence)
        sock = transport.get_extra_info("socket")
        with suppress(OSError, ValueError):
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        tune(sock, _PROBES)

    def data_received(self, data: bytes) -> None:
        self._heard_at = time.monotonic()
        self._received += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.cut(Cause.GARBLED)
        if not self._busy or (not self.status and self._received > _LONGEST_HEAD):
            self.cut(Cause.GARBLED)
        if self._buffered > _MOST_BUFFERED and not (self._paused or self._cause):
            self._paused = True
            self._transport.pause_reading()
        if self._pieces or self.complete:
            self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        self._timer.cancel()
        self._parser = None
        if self.status and not self.framed and error is None and self._cause is None:
            self.complete = True
        closed = error is None or isinstance(error, ConnectionError)
        self.cut(Cause.STALE if closed and self._exchanges > 1 and not self._received else Cause.LOST)

    def on_message_begin(self) -> None:
        if self.complete:
            raise ValueError("a second answer to one request")

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name == b"content-type":
            self.content_type = value
        elif name == b"content-length" or name == b"transfer-encoding":
            self.framed = True

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status = status
            self._reusable = self._parser.should_keep_alive()

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._buffered += len(piece)

    def on_message_complete(self) -> None:
        self.complete = self.status > 0

    def _wake(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter is not None and not waiter.done():
            waiter.set_result(None)

    def _check_silence(self) -> None:
        """A steady tick costs less than a timer that is set again for every request and chunk."""
        parted = self._owner.parted
        limit = PARTING_SILENCE if parted else self._silence_limit
        if not self._paused and time.monotonic() - self._heard_at >= limit:
            self.cut(Cause.LOST if parted else Cause.SILENT)
        else:
            self._timer = self._loop.call_later(TICK, self._check_silence)


class Connections:
    def __init__(self, address: Address, pem: str | None = None) -> None:
        self.idle: dict[Connection, None] = {}
        """In the order of their release. The last is taken first, so those that are not needed run out."""
        self.busy: set[Connection] = set()
        self.parted = False
        """The replica has left the routes. What it still sends is passed on, but nobody waits for it."""
        self._address = address
        self._pem = pem

    @cached_property
    def tls(self) -> ssl.SSLContext | None:
        """Raises `OSError`. It is made when first needed, so that one replica's fault is not the listing's."""
        return encryption.context(self._pem, server=False) if self._pem else None

    def reuse(self) -> Connection | None:
        return self.idle.popitem()[0] if self.idle else None

    async def open(self) -> Connection:
        """Raises `OSError`, of which `TimeoutError` is one."""
        async with asyncio.timeout(CONNECT_TIMEOUT):
            _, connection = await asyncio.get_running_loop().create_connection(
                lambda: Connection(self), self._address.host, self._address.port, ssl=self.tls
            )
        return connection

    def close_idle(self) -> None:
        for connection in list(self.idle):
            connection.cut(Cause.LOST)
