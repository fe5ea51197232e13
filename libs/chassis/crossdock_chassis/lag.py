"""How far behind a service's relay and its consumers are. Postgres says so, and NATS only carries positions."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress

from nats.aio.msg import Msg
from prometheus_client.core import Metric

from crossdock_chassis.bus import BUS_ERRORS, Bus
from crossdock_chassis.database import DATABASE_DOWN, Database
from crossdock_chassis.metrics import gauge, gauges
from crossdock_proto.status import Lag, Messaging, position_subject

_PERIOD = 2
_REPEAT_PERIOD = 30

_NOTE = (
    "INSERT INTO consumers VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET position = $2, heard_at = now()"
)
_AGE_AFTER = "(SELECT created_at FROM outbox WHERE sequence > {} ORDER BY sequence LIMIT 1)"
_OWN = f"""
SELECT numbered - published + fresh.messages AS messages,
    date_part('epoch', clock_timestamp() - least({_AGE_AFTER.format("published")}, fresh.since)) AS seconds,
    (SELECT count(*) FROM dead_letters) AS dead_letters
FROM outbox_state, (SELECT count(*) AS messages, min(created_at) AS since FROM outbox WHERE sequence IS NULL) AS fresh
"""
# One that has been silent for as long as the outbox keeps messages is taken to be gone for good.
_CONSUMERS = f"""
SELECT name, greatest(0, numbered - position) AS messages,
    date_part('epoch', clock_timestamp() - {_AGE_AFTER.format("position")}) AS seconds
FROM consumers, outbox_state WHERE heard_at > now() - interval '7 days' ORDER BY name
"""


class Lags:
    def __init__(self, database: Database, bus: Bus) -> None:
        self._database = database
        self._bus = bus

    async def tell_sources(self) -> None:
        """Repeats itself, since a source may have been down."""
        told: dict[str, tuple[int, float]] = {}
        await self._bus.connected.wait()
        while True:
            for source, position in await self._database.fetch("SELECT source, position FROM inbox"):
                known, repeat_at = told.get(source, (None, 0))
                if self._bus.client.is_connected and (position != known or time.monotonic() >= repeat_at):
                    with suppress(*BUS_ERRORS):
                        subject = position_subject(source, self._database.service)
                        await self._bus.client.publish(subject, str(position).encode())
                        told[source] = position, time.monotonic() + _REPEAT_PERIOD
            await asyncio.sleep(_PERIOD)

    async def hear_consumer(self, delivery: Msg) -> None:
        with suppress(*DATABASE_DOWN):
            await self._database.execute(_NOTE, delivery.subject.rpartition(".")[2], int(delivery.data))

    async def read(self) -> Messaging:
        [(messages, seconds, dead_letters)] = await self._database.fetch(_OWN)
        consumers = {name: _lag(*rest) for name, *rest in await self._database.fetch(_CONSUMERS)}
        return Messaging(outbox=_lag(messages, seconds), consumers=consumers, dead_letters=dead_letters)

    async def collect(self) -> Iterable[Metric]:
        found = await self.read()
        return (
            gauge("outbox_messages", "Committed, and not yet published.", found.outbox.messages),
            gauge(
                "outbox_age_seconds", "The age of the oldest message not yet published.", found.outbox.seconds
            ),
            gauge("dead_letters", "Messages that the service could not apply.", found.dead_letters),
            gauges(
                "consumer_lag_messages",
                "The service's messages that the consumer has yet to apply.",
                ["consumer"],
                {name: lag.messages for name, lag in found.consumers.items()},
            ),
            gauges(
                "consumer_lag_seconds",
                "The age of the service's oldest message that the consumer has yet to apply.",
                ["consumer"],
                {name: lag.seconds for name, lag in found.consumers.items()},
            ),
        )


def _lag(messages: int, seconds: float | None) -> Lag:
    return Lag(messages=messages, seconds=round(seconds or 0, 3))
