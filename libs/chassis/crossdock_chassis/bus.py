"""The connection to NATS. It is made in the background and kept for ever; nothing here is the truth."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import nats.errors
import nats.js.errors
from nats.aio.msg import Msg
from nats.js.api import StreamConfig

from crossdock_chassis.nats_client import TolerantClient
from crossdock_proto.messages import SERVICE_INBOX, STREAM, STREAM_SUBJECTS

log = logging.getLogger(__name__)

BUS_ERRORS = (nats.errors.Error, TimeoutError)
_STREAM = StreamConfig(name=STREAM, subjects=list(STREAM_SUBJECTS), max_age=7 * 86400, max_bytes=2**30)

Listener = Callable[[Msg], Awaitable[None]]


class Bus:
    def __init__(self, urls: str, service: str) -> None:
        self.client = TolerantClient()
        self.jetstream = self.client.jetstream()
        self.connected = asyncio.Event()
        """Set once the first connection is made and the subscriptions stand."""
        self._urls = urls.split(",")
        self._service = service
        self._listeners: list[tuple[str, str, Listener]] = []
        self._last_error = ""

    def listen(self, subject: str, listener: Listener, *, shared: bool = False) -> None:
        """Hear messages as they pass, with no replay. With `shared`, only one replica hears each.

        Call it while the service is being wired.
        """
        self._listeners.append((subject, self._service if shared else "", listener))

    async def connect(self) -> None:
        await self.client.connect(
            self._urls,
            name=self._service,
            inbox_prefix=SERVICE_INBOX,
            max_reconnect_attempts=-1,
            reconnect_time_wait=1,
            error_cb=self._log_error,
        )
        for subject, group, listener in self._listeners:
            await self.client.subscribe(subject, queue=group, cb=listener)
        await self.client.flush()
        self.connected.set()

    async def ensure_stream(self) -> None:
        await self.connected.wait()
        try:
            await self.jetstream.stream_info(STREAM)
        except nats.js.errors.NotFoundError:
            await self.jetstream.add_stream(_STREAM)

    async def drop_if_overheard(self, durable: str) -> None:
        """Delete a consumer that delivers to a default inbox, where the public user could listen."""
        with suppress(nats.js.errors.NotFoundError):
            known = await self.jetstream.consumer_info(STREAM, durable)
            if not (known.config.deliver_subject or "").startswith(SERVICE_INBOX):
                await self.jetstream.delete_consumer(STREAM, durable)

    async def publish(self, subject: str, message_id: str, message: str) -> None:
        """Returns once JetStream has stored it."""
        headers = {"Nats-Msg-Id": message_id, "Content-Type": "application/cloudevents+json"}
        await self.jetstream.publish(subject, message.encode(), headers=headers)

    async def close(self) -> None:
        if self.connected.is_set():
            with suppress(*BUS_ERRORS, OSError):
                await asyncio.wait_for(self.client.close(), 2)

    async def _log_error(self, error: Exception) -> None:
        if repr(error) != self._last_error:
            self._last_error = repr(error)
            log.warning("NATS: %r", error)
