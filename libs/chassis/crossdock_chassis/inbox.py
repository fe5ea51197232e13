"""Applies another service's messages: in order, each once, with none left out."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic

from nats.aio.msg import Msg
from pydantic import ValidationError

from crossdock_chassis.bus import BUS_ERRORS, Bus
from crossdock_chassis.bus_rights import durable_name
from crossdock_chassis.database import DATABASE_DOWN, Database, Transaction
from crossdock_chassis.problems import Unavailable
from crossdock_proto.messages import (
    STREAM,
    Backlog,
    Data,
    Message,
    MessageType,
)

log = logging.getLogger(__name__)

RETRY_PAUSES = (0.1, 0.5, 2.0)
IDLE_PERIOD = 10.0
_BATCH = 200
_SETTLE_AFTER = 0.25
"""Seconds for which messages stay unacknowledged, and those that were passed over unrecorded."""

_MOVE = """
UPDATE inbox SET position = greatest(position, $2)
FROM (SELECT position AS before FROM inbox WHERE source = $1 FOR UPDATE) AS locked WHERE source = $1 RETURNING before
"""


@dataclass(frozen=True)
class Handler(Generic[Data]):
    """`apply` may run again after an error, so it must act only through the transaction."""

    kind: MessageType[Data]
    apply: Callable[[Transaction, Data, Message], Awaitable[None]]
    concerns: Callable[[Message], bool] = lambda _: True
    """A quick look, which spares the other messages a transaction."""


@dataclass(frozen=True)
class BatchHandler:
    """Takes all the messages of these types that have arrived, in order and unparsed. Otherwise as `Handler`."""

    types: Collection[str]
    apply: Callable[[Transaction, Sequence[Message]], Awaitable[None]]
    concerns: Callable[[Message], bool] = lambda _: True
    rest: float = 0
    """Seconds after each batch, for the next to grow. A message that comes alone does not wait."""

    @classmethod
    def of(cls, handlers: Sequence[Handler[Any]], rest: float = 0) -> "BatchHandler":
        by_type = {handler.kind.type: handler for handler in handlers}

        async def apply(tx: Transaction, messages: Sequence[Message]) -> None:
            for message in messages:
                handler = by_type[message.type]
                await handler.apply(tx, handler.kind.data.read(message.data), message)

        return cls(by_type.keys(), apply, lambda message: by_type[message.type].concerns(message), rest)

    def takes(self, message: Message) -> bool:
        return message.type in self.types and self.concerns(message)


class Consumer:
    def __init__(self, database: Database, bus: Bus, source: str, handler: BatchHandler) -> None:
        self._database = database
        self._bus = bus
        self._source = source
        self._handler = handler
        self._durable = durable_name(database.service, source)
        self._position = self._stored = 0
        self._unsettled: list[Msg] = []
        self._settled_at = 0.0

    async def run(self) -> None:
        await self._database.execute("INSERT INTO inbox VALUES ($1) ON CONFLICT DO NOTHING", self._source)
        self._unsettled = []
        self._position = self._stored = await self._database.fetchval(
            "SELECT position FROM inbox WHERE source = $1", self._source
        )
        arrived: asyncio.Queue[Msg] = asyncio.Queue()
        try:
            subscription = await self._bus.follow(self._source, arrived.put)
        except BUS_ERRORS:  # A frozen leader keeps the subscription for minutes. Meanwhile, each try polls.
            await self._catch_up()
            raise
        try:
            await self._catch_up()
            while True:
                await self._take(arrived)
        finally:
            with suppress(*BUS_ERRORS, *DATABASE_DOWN):
                await asyncio.wait_for(self._settle(), 1)
            with suppress(*BUS_ERRORS):
                await subscription.unsubscribe()

    async def handle(self, tx: Transaction, message: Message) -> None:
        if message.type in self._handler.types:
            await self._handler.apply(tx, [message])

    async def _take(self, arrived: asyncio.Queue[Msg]) -> None:
        try:
            async with asyncio.timeout(_SETTLE_AFTER if self._unsettled else IDLE_PERIOD):
                batch = [await arrived.get()]
        except TimeoutError:
            if not self._unsettled:
                await self._catch_up()
                # Raises if JetStream has lost its storage, and `run` then starts again from nothing.
                await self._bus.jetstream.consumer_info(STREAM, self._durable)
            return await self._settle()
        while not arrived.empty() and len(batch) < _BATCH:
            batch.append(arrived.get_nowait())
        messages, stored = [message for delivery in batch if (message := _parse(delivery))], self._stored
        while not await self._advance(messages):
            if not await self._catch_up():
                await asyncio.sleep(1)
                continue
            await self._advance(messages)
            break  # The source has nothing more, so what is still ahead of us was never its own.
        self._unsettled += batch
        if len(self._unsettled) >= _BATCH or time.monotonic() - self._settled_at >= _SETTLE_AFTER:
            await self._settle()
        if self._handler.rest and self._stored > stored and arrived.qsize() < _BATCH:
            await asyncio.sleep(self._handler.rest)
        return None

    async def _settle(self) -> None:
        """The position is stored first, or a restart would find a gap that only the source can fill."""
        if self._position > self._stored:
            await self._database.execute(_MOVE, self._source, self._position)
            self._stored = self._position
        if self._unsettled:
            await self._unsettled[-1].ack()
        self._unsettled, self._settled_at = [], time.monotonic()

    async def _advance(self, messages: Sequence[Message]) -> bool:
        """Apply those that come next. False if the rest lie beyond a gap."""
        position, taken = self._position, []
        for message in messages:
            if int(message.sequence) == position + 1:
                position += 1
                taken += [message] if self._handler.takes(message) else []
        await self._apply_surely(taken, position)
        self._position = position
        return all(int(message.sequence) <= position for message in messages)

    async def _catch_up(self) -> bool:
        """Get what we lack from the source itself. False if it does not answer."""
        while True:
            try:
                answer = await self._bus.ask_to_resend(self._source, self._position)
            except BUS_ERRORS:
                return False
            backlog = Backlog.read(answer.data)
            before_first = int(backlog.messages[0].sequence) - 1 if backlog.messages else backlog.latest
            if before_first > self._position:
                log.warning(
                    "%s no longer has messages %d to %d", self._source, self._position + 1, before_first
                )
                self._position = before_first
            await self._advance(backlog.messages)
            if self._position >= backlog.latest:
                return True

    async def _apply_surely(self, messages: Sequence[Message], position: int) -> None:
        if len(messages) > 1:
            with suppress(Exception):  # One by one then, to find which is at fault.
                return await self._apply(messages, position)
        for message in messages:
            await self._apply_or_bury(message)
        return None

    async def _apply_or_bury(self, message: Message) -> None:
        pauses = list(RETRY_PAUSES)
        while True:
            try:
                return await self._apply([message], int(message.sequence))
            except (Unavailable, *DATABASE_DOWN) as error:  # No fault of the message: it costs no try.
                log.warning("waiting to apply %s: %s", message.type, error)
                await asyncio.sleep(1)
            except Exception as error:
                if not pauses:
                    log.exception("dead letter", extra={"type": message.type, "event_id": message.id})
                    return await self._bury(message, error)
                await asyncio.sleep(pauses.pop(0))

    async def _apply(self, messages: Sequence[Message], position: int) -> None:
        async with self._database.transaction() as tx:
            # The row's lock keeps two leaders from applying a message twice.
            stored = await tx.fetchval(_MOVE, self._source, position)
            if fresh := [message for message in messages if int(message.sequence) > stored]:
                await self._handler.apply(tx, fresh)
        self._stored = position

    async def _bury(self, message: Message, error: Exception) -> None:
        async with self._database.transaction() as tx:
            if int(message.sequence) > await tx.fetchval(_MOVE, self._source, int(message.sequence)):
                bury = "INSERT INTO dead_letters (source, message, error) VALUES ($1, $2, $3)"
                await tx.execute(bury, self._source, message, repr(error)[:2000])


@lru_cache(maxsize=_BATCH)
def _read(written: bytes) -> Message:
    """Services in one process hear the same messages, and no handler changes one."""
    return Message.read(written)


def _parse(delivery: Msg) -> Message | None:
    with suppress(ValidationError):
        message = _read(delivery.data)
        if message.sequence.isdecimal():
            return message
    log.warning("passed over a message that is not one of Crossdock's", extra={"subject": delivery.subject})
    return None
