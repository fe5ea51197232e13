"""The relay: numbers a service's committed messages, publishes them, and resends them on request."""

import asyncio

from asyncpg import Record
from nats.aio.msg import Msg

from crossdock_chassis.bus import Bus
from crossdock_chassis.database import MAX_MESSAGE_BYTES, OUTBOX_KEY, Database
from crossdock_chassis.replicas import Replicas
from crossdock_proto.messages import Backlog, Message

_BATCH = 500
_FEW = 4
_PAUSE_A_MESSAGE = 0.003
"""Seconds of rest for each message published beyond a few, so that under load they travel in batches."""
_LONGEST_PAUSE = 0.05
_NOTE_AFTER = 0.25
"""Seconds of quiet. Until then the next turn notes what was published; after a crash that is only published again."""

_NEXT = "SELECT sequence, subject, message ->> 'id' AS id, message::text FROM next_to_publish($1, $2, $3)"
_AFTER = """
SELECT sequence, subject, message ->> 'id' AS id, message::text FROM outbox
WHERE sequence > $1 ORDER BY sequence LIMIT $2
"""
_PRUNE = """
DELETE FROM outbox
WHERE created_at < now() - interval '7 days' AND sequence <= (SELECT published FROM outbox_state)
"""


class Relay:
    def __init__(self, database: Database, replicas: Replicas, bus: Bus, delay: float) -> None:
        self._database = database
        self._replicas = replicas
        self._bus = bus
        self._delay = delay

    async def run(self) -> None:
        await self._bus.ensure_stream()
        with self._replicas.watch(OUTBOX_KEY) as committed:
            sent = 0
            while True:
                if rows := await self._database.fetch(_NEXT, sent, self._delay, _BATCH):
                    await asyncio.gather(
                        *(self._bus.publish(row["subject"], row["id"], _numbered(row)) for row in rows)
                    )
                    sent = rows[-1]["sequence"]
                if len(rows) < _BATCH:
                    await asyncio.sleep(min(_LONGEST_PAUSE, max(0, len(rows) - _FEW) * _PAUSE_A_MESSAGE))
                    await committed.wait(self._delay / 4 or (_NOTE_AFTER if rows else 30))

    async def prune(self) -> None:
        while True:
            await self._database.execute(_PRUNE)
            await asyncio.sleep(3600)

    async def resend(self, request: Msg) -> None:
        """Answers a request that holds the last sequence number that the consumer has."""
        latest = await self._database.fetchval("SELECT numbered FROM outbox_state")
        backlog, room = Backlog(messages=[], latest=latest), MAX_MESSAGE_BYTES
        for row in await self._database.fetch(_AFTER, int(request.data), _BATCH):
            message = Message.read(_numbered(row))
            room -= len(message.model_dump_json().encode())
            if room < 0 and backlog.messages:
                break
            backlog.messages.append(message)
        await request.respond(backlog.model_dump_json().encode())


def _numbered(row: Record) -> str:
    """Spliced in as text, which spares parsing the message only to write it again."""
    return f'{{"sequence":"{row["sequence"]:020}",{row["message"].removeprefix("{")}'
