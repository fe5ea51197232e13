"""The connection to NATS. It is made in the background and kept for ever; nothing here is the truth."""

import asyncio
import logging
import re
import secrets
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import nats.errors
import nats.js.errors
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.js.api import AckPolicy, ConsumerConfig, StreamConfig

from crossdock_chassis import bus_rights, nats_client
from crossdock_chassis.dialing import Dialer, distrust, in_words
from crossdock_proto.messages import (
    STREAM,
    STREAM_SUBJECTS,
    STREAM_WANTED,
    resend_subject,
    resent_subject,
    source_subjects,
)

log = logging.getLogger(__name__)

BUS_ERRORS = (nats.errors.Error, TimeoutError)
_STREAM = StreamConfig(name=STREAM, subjects=list(STREAM_SUBJECTS), max_age=7 * 86400, max_bytes=2**30)
_STREAM_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.5, 1, 1)
_RESEND_TIMEOUT = 5

Listener = Callable[[Msg], Awaitable[None]]


class NoStream(nats.errors.Error):
    pass


class Bus:
    def __init__(self, urls: str, service: str, dialer: Dialer | None = None, replicas: int = 1) -> None:
        self.client = nats_client.TolerantClient()
        self.jetstream = self.client.jetstream()
        self.connected = asyncio.Event()
        """Set once the first connection is made and the subscriptions stand."""
        self.dialer = dialer or Dialer()
        """Replace it while the service is being wired."""
        self.last_error = ""
        self._urls = urls.split(",")
        self._service = service
        self._listeners: list[tuple[str, str, Listener]] = []
        self._replicas = replicas
        # A login that is not the service's own is an operator's, which may do anything.
        self._makes_stream = (
            service == bus_rights.STREAM_KEEPER or urlsplit(self._urls[0]).username != service
        )
        if service == bus_rights.STREAM_KEEPER:
            self.listen(STREAM_WANTED, lambda _: self.ensure_stream(), shared=True)

    def listen(self, subject: str, listener: Listener, *, shared: bool = False) -> None:
        """Hear messages as they pass, with no replay. With `shared`, only one replica hears each.

        Call it while the service is being wired.
        """
        self._listeners.append((subject, self._service if shared else "", _only(subject, listener)))

    def answer_resends(self, resend: Listener) -> None:
        """Only on a subject that is meant for it: the asker chooses where the answer is published."""
        own = _only(resent_subject(self._service, "*", "*"), resend, of_reply=True)
        self.listen(resend_subject(self._service), own, shared=True)

    async def connect(self, *, keep: bool = True) -> None:
        """Without `keep`, it gives up where it would try again."""
        nats_client.dialer.set(self.dialer)
        await self.client.connect(
            name=self._service,
            inbox_prefix=bus_rights.inbox_of(self._service),
            allow_reconnect=keep,
            max_reconnect_attempts=-1 if keep else 1,
            reconnect_time_wait=1,
            error_cb=self._log_error,
            **self._way(),
        )
        for subject, group, listener in self._listeners:
            await self.client.subscribe(subject, queue=group, cb=listener)
        await self.client.flush()
        self.connected.set()

    async def ensure_stream(self) -> None:
        await self.connected.wait()
        if self._makes_stream:
            try:
                await self.jetstream.stream_info(STREAM)
            except nats.js.errors.NotFoundError:
                await self.jetstream.add_stream(_STREAM.evolve(num_replicas=self._replicas))
            return
        for pause in _STREAM_PAUSES:
            with suppress(nats.js.errors.NotFoundError):
                await self.jetstream.find_stream_name_by_subject(source_subjects(self._service))
                return
            await self.client.publish(STREAM_WANTED)
            await asyncio.sleep(pause)
        raise NoStream(f"NATS has no stream {STREAM}, and the {bus_rights.STREAM_KEEPER} has yet to make it")

    async def follow(self, source: str, listener: Listener) -> Subscription:
        """The source's stored messages, through our durable consumer. Acknowledging one covers those before it."""
        await self.ensure_stream()
        subjects, durable = source_subjects(source), bus_rights.durable_name(self._service, source)
        return await self.jetstream.subscribe(
            subjects,
            stream=STREAM,
            durable=durable,
            cb=_only(subjects, listener),
            manual_ack=True,
            # With a name, the request's subject holds the filter, and that is what our permissions allow.
            config=ConsumerConfig(name=durable, ack_policy=AckPolicy.ALL),
        )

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
        if self.connected.is_set():
            with suppress(*BUS_ERRORS, OSError):
                await asyncio.wait_for(self.client.close(), 2)

    def _way(self) -> dict[str, Any]:
        parts = [urlsplit(url) for url in self._urls]
        # The login is given apart, so that it also serves for the servers that a cluster tells of.
        user, password = (each and unquote(each) for each in (parts[0].username, parts[0].password))
        way: dict[str, Any] = {"user": user, "password": password} if password else {"token": user}
        way["servers"] = [each._replace(netloc=each.netloc.rpartition("@")[2]).geturl() for each in parts]
        way["tls"] = self.dialer.tls if parts[0].scheme in ("tls", "wss") else None
        if parts[0].scheme not in ("ws", "wss"):
            return way
        # Firewalls and proxies drop a quiet connection without a word.
        return way | {"ping_interval": 20, "connect_timeout": 10}

    async def _log_error(self, error: Exception) -> None:
        if (words := in_words(error)) == self.last_error:
            return
        self.last_error = words
        if "permissions violation" in words:
            remedy = "give NATS the users.conf of this release's `crossdock credentials`, and reload it"
            log.error("NATS refuses what %s needs (%s); %s", self._service, error, remedy)
        elif isinstance(error, ssl.SSLCertVerificationError):
            log.error("%s", distrust("NATS", error))
        else:
            log.warning("NATS: %s", words)


def _only(pattern: str, listener: Listener, *, of_reply: bool = False) -> Listener:
    """Another service's consumer can deliver to any subject, but what it delivers keeps its own."""
    words = (
        ".+" if word == ">" else "[^.]+" if word == "*" else re.escape(word) for word in pattern.split(".")
    )
    matches = re.compile(r"\.".join(words), re.DOTALL).fullmatch

    async def hear(message: Msg) -> None:
        if matches(subject := message.reply if of_reply else message.subject):
            await listener(message)
        else:
            log.warning("passed over a message for %r, where %s belongs", subject[:200], pattern)

    return hear
