"""The connection to NATS. It is made in the background and kept for ever; nothing here is the truth."""

import asyncio
import logging
import secrets
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import nats.errors
import nats.js.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.js.api import DEFAULT_PREFIX, AckPolicy, ConsumerConfig, StreamConfig

from crossdock_chassis import bus_rights, nats_client
from crossdock_chassis.dialing import Dialer, distrust, in_words
from crossdock_chassis.loops import NotYet
from crossdock_proto.messages import (
    STREAM,
    STREAM_SUBJECTS,
    STREAM_WANTED,
    consumer_wanted,
    delivery_subject,
    resend_subject,
    resent_subject,
    source_subjects,
)

log = logging.getLogger(__name__)

BUS_ERRORS = (nats.errors.Error, TimeoutError)
_STREAM = StreamConfig(name=STREAM, subjects=list(STREAM_SUBJECTS), max_age=7 * 86400, max_bytes=2**30)
_MAKING_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.5, 1, 1, 1, 0)
_RESEND_TIMEOUT = 5

T = TypeVar("T")
Listener = Callable[[Msg], Awaitable[None]]


class NotMade(nats.errors.Error, NotYet):
    """JetStream lacks the stream or a consumer, and the service that makes them has not done so."""


class Bus:
    def __init__(self, urls: str, service: str, dialer: Dialer | None = None, replicas: int = 1) -> None:
        self._urls = [urlsplit(url) for url in urls.split(",")]
        self._service = service
        self._dialer = dialer or Dialer()
        self._replicas = replicas
        # A login that is not the service's own is an operator's, which needs no second user.
        self._fenced_user = bus_rights.fenced_user(service) if self._urls[0].username == service else None
        self.client = nats_client.TolerantClient()
        self._stream_client = nats_client.TolerantClient() if self._fenced_user else self.client
        api = bus_rights.FENCED_API if self._fenced_user else DEFAULT_PREFIX
        self.jetstream = self._stream_client.jetstream(prefix=api)
        self.connected = asyncio.Event()
        """Set once the first connection is made and the subscriptions stand."""
        self._last_error = ""
        self._listeners: list[tuple[str, str, Listener]] = []
        if service == bus_rights.STREAM_KEEPER:
            self.listen(STREAM_WANTED, self._hear_of_missing_stream, shared=True)
            self.listen(consumer_wanted("*", "*"), self._hear_of_missing_consumer, shared=True)

    def listen(self, subject: str, listener: Listener, *, shared: bool = False) -> None:
        """Hear messages as they pass, with no replay. With `shared`, only one replica hears each.

        Call it while the service is being wired.
        """
        self._listeners.append((subject, self._service if shared else "", listener))

    def answer_resends(self, resend: Listener) -> None:
        """Only on a subject that is meant for it: the asker chooses where the answer is published."""
        own = resent_subject(self._service, "", "").removesuffix(".")

        async def answer(request: Msg) -> None:
            if request.reply.startswith(own):
                await resend(request)

        self.listen(resend_subject(self._service), answer, shared=True)

    async def connect(self) -> None:
        await self._dial(self.client, self._urls[0].username)
        if self._fenced_user:
            await self._dial(self._stream_client, self._fenced_user)
        for subject, group, listener in self._listeners:
            await self.client.subscribe(subject, queue=group, cb=listener)
        await self.client.flush()
        self.connected.set()

    async def ensure_stream(self) -> None:
        find = partial(self.jetstream.find_stream_name_by_subject, source_subjects(self._service))
        await self._ensure(f"stream {STREAM}", find, self._make_stream, STREAM_WANTED)

    async def follow(self, source: str, listener: Listener) -> Subscription:
        """The source's stored messages, through our durable consumer. Acknowledging one covers those before it."""
        durable = bus_rights.durable_name(self._service, source)
        consumer = await self._ensure(
            f"consumer {durable}",
            partial(self.jetstream.consumer_info, STREAM, durable),
            partial(self._make_consumer, self._service, source),
            consumer_wanted(self._service, source),
        )
        if consumer.push_bound:
            raise nats.js.errors.Error(f"another replica still has the consumer {durable}")
        return await self._stream_client.subscribe(delivery_subject(self._service, source), cb=listener)

    async def ask_to_resend(self, source: str, after: int) -> Msg:
        """Not answered in our inbox, where one source could then speak for another."""
        reply = resent_subject(source, self._service, secrets.token_hex(16))
        subscription = await self.client.subscribe(reply)
        try:
            await self.client.publish(resend_subject(source), str(after).encode(), reply=reply)
            answer = await subscription.next_msg(_RESEND_TIMEOUT)
        finally:
            with suppress(*BUS_ERRORS):
                await subscription.unsubscribe()
        if not answer.data:
            raise nats.errors.NoRespondersError
        return answer

    async def publish(self, subject: str, message_id: str, message: str) -> None:
        """Returns once JetStream has stored it."""
        headers = {"Nats-Msg-Id": message_id, "Content-Type": "application/cloudevents+json"}
        await self.jetstream.publish(subject, message.encode(), headers=headers)

    async def close(self) -> None:
        for client in {self.client, self._stream_client}:
            if self.connected.is_set() or client.is_connected:
                with suppress(*BUS_ERRORS, OSError):
                    await asyncio.wait_for(client.close(), 2)

    async def _ensure(
        self, what: str, find: Callable[[], Awaitable[T]], make: Callable[[], Awaitable[None]], wanted: str
    ) -> T:
        await self.connected.wait()
        for pause in _MAKING_PAUSES:
            with suppress(nats.js.errors.NotFoundError):
                return await find()
            await (self.client.publish(wanted) if self._fenced_user else make())
            await asyncio.sleep(pause)
        raise NotMade(f"NATS has no {what}, and the {bus_rights.STREAM_KEEPER} has yet to make it")

    async def _make_stream(self) -> None:
        """One that is there stays as it is, whatever an operator has changed in it."""
        try:
            await self.jetstream.find_stream_name_by_subject(STREAM_SUBJECTS[0])
        except nats.js.errors.NotFoundError:
            await self.jetstream.add_stream(_STREAM.evolve(num_replicas=self._replicas))

    async def _make_consumer(self, service: str, source: str) -> None:
        """It has as many replicas as the stream."""
        await self._make_stream()
        name = bus_rights.durable_name(service, source)
        config = ConsumerConfig(
            name=name,
            durable_name=name,
            filter_subject=source_subjects(source),
            deliver_subject=delivery_subject(service, source),
            ack_policy=AckPolicy.ALL,
        )
        await self.jetstream.add_consumer(STREAM, config)

    async def _hear_of_missing_stream(self, _: Msg) -> None:
        await self._make_stream()

    async def _hear_of_missing_consumer(self, wish: Msg) -> None:
        """NATS lets a service name only itself, and a source that it may read."""
        *_, service, source = wish.subject.split(".")
        await self._make_consumer(service, source)

    async def _dial(self, client: Client, user: str | None) -> None:
        if client.is_connected:
            return
        first = self._urls[0]
        user, password = (each and unquote(each) for each in (user, first.password))
        # The login is given apart, so that it also serves for the servers that a cluster tells of.
        login: dict[str, Any] = {"user": user, "password": password} if password else {"token": user}
        await client.connect(
            [each._replace(netloc=each.netloc.rpartition("@")[2]).geturl() for each in self._urls],
            name=self._service,
            inbox_prefix=bus_rights.inbox_of(self._service),
            tls=self._dialer.tls if first.scheme == "tls" else None,
            max_reconnect_attempts=-1,
            reconnect_time_wait=1,
            error_cb=self._log_error,
            **login,
        )

    async def _log_error(self, error: Exception) -> None:
        if (words := in_words(error)) == self._last_error:
            return
        self._last_error = words
        if "permissions violation" in words or "authorization violation" in words.lower():
            remedy = "restart NATS with the users.conf that this release's `crossdock credentials` writes"
            log.error("NATS refuses %s (%s); %s", self._service, error, remedy)
        elif isinstance(error, ssl.SSLCertVerificationError):
            log.error("%s", distrust("NATS", error))
        else:
            log.warning("NATS: %s", words)
