"""A service's own Postgres schema, and transactions that commit state and its events together."""

import asyncio
import json
import logging
import ssl
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import asyncpg
from asyncpg import Record
from pydantic_core import to_json

from crossdock_chassis.deferring import Deferred
from crossdock_chassis.dialing import distrust
from crossdock_chassis.migrating import components, migrate
from crossdock_chassis.problems import TooLarge
from crossdock_chassis.settings import BadSettings
from crossdock_chassis.telemetry import Telemetry
from crossdock_proto.base import new_id, now
from crossdock_proto.events import SPAN_RECORDED
from crossdock_proto.messages import Data, Message, MessageType
from crossdock_proto.traces import Span

log = logging.getLogger(__name__)

DATABASE_DOWN = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.TransactionRollbackError,
    asyncpg.InterfaceError,
    asyncpg.InvalidCachedStatementError,  # Another replica has migrated the schema.
    asyncpg.IdleInTransactionSessionTimeoutError,
    # What asyncpg raises between Postgres's word that it ends the session and the closing of the socket.
    asyncpg.InternalClientError,
)
"""Errors after which the same statement may work later."""

STILL_LIMIT = "15s"
"""Postgres ends a transaction that is still for so long, or a frozen replica's locks would stop the others."""

OUTBOX_KEY = "outbox"
MAX_MESSAGE_BYTES = 900 * 1024
"""Below the megabyte that NATS takes by default."""

_FLUSH = """
WITH stored AS (
    INSERT INTO outbox (subject, message)
    SELECT subject, message::json FROM unnest($1::text[], $2::text[]) AS emitted (subject, message)
)
SELECT pg_notify($3, key) FROM unnest($4::text[]) AS key
"""


class Queries:
    """Plain SQL. A `jsonb` parameter takes plain data or a pydantic model; one read back is plain data."""

    def __init__(self, executor: "asyncpg.Pool | asyncpg.pool.PoolConnectionProxy") -> None:
        self._executor = executor

    async def execute(self, query: str, *values: Any) -> str:
        return await (await self._ready()).execute(query, *values)

    async def executemany(self, query: str, rows: list[tuple[Any, ...]]) -> None:
        await (await self._ready()).executemany(query, rows)

    async def fetch(self, query: str, *values: Any) -> list[Record]:
        return await (await self._ready()).fetch(query, *values)

    async def fetchmany(self, query: str, rows: list[tuple[Any, ...]]) -> list[Record]:
        return await (await self._ready()).fetchmany(query, rows)

    async def fetchrow(self, query: str, *values: Any) -> Record | None:
        return await (await self._ready()).fetchrow(query, *values)

    async def fetchval(self, query: str, *values: Any) -> Any:
        return await (await self._ready()).fetchval(query, *values)

    async def _ready(self) -> "asyncpg.Pool | asyncpg.pool.PoolConnectionProxy":
        return self._executor


class Transaction(Queries):
    def __init__(self, connection: "asyncpg.pool.PoolConnectionProxy", database: "Database") -> None:
        super().__init__(connection)
        self._database = database
        self._messages: list[tuple[str, str]] = []
        self._keys: set[str] = set()
        self._after: list[Callable[[], None]] = []
        self._deferred = Deferred()

    def defer(
        self, key: Hashable, query: str, *values: Any, then: Callable[[Record], None] | None = None
    ) -> None:
        """Write before the next query or the commit, together with its like. `then` gets each row returned.

        `key` names the record: writes under one key keep their order, and others may overtake them.
        """
        self._deferred.add(key, query, values, then)

    def emit(
        self,
        kind: MessageType[Data],
        data: Data,
        *,
        subject: str,
        team: str | None,
        scope: str | None = None,
        traceparent: str | None = None,
    ) -> None:
        """Publish an event or a command, if and only if this transaction commits."""
        source = self._database.service
        message = Message(
            id=new_id(),
            source=f"/crossdock/{source}",
            type=kind.type,
            subject=subject,
            time=now(),
            team=team,
            traceparent=traceparent,
            data=kind.data.__pydantic_serializer__.to_python(data, mode="json"),
        )
        written = message.model_dump_json(exclude={"sequence"}, exclude_none=True)
        if len(written.encode()) > MAX_MESSAGE_BYTES:
            raise TooLarge(f"the {kind.name} {kind.kind} would be over {MAX_MESSAGE_BYTES // 1024} KiB")
        self._messages.append((kind.subject(source, scope or team or "all"), written))
        self.notify(OUTBOX_KEY)

    def trace(self, span: Span) -> None:
        """Add a stage to a task's journey. Once it has ended it is exported too."""
        self.emit(SPAN_RECORDED, span, subject=span.span_id, team=span.team, traceparent=span.traceparent)
        self.export(span)

    def export(self, span: Span | Record) -> None:
        """A row with no `span_id` is passed over."""
        telemetry = self._database.telemetry
        if telemetry.exporting and (isinstance(span, Span) or span["span_id"]):
            self.after_commit(lambda: telemetry.export(Span.read(dict(span))))

    def notify(self, key: str) -> None:
        """At commit, wake whoever watches `key` in any replica of this service."""
        self._keys.add(key)

    async def keep_locks(self) -> None:
        """Lift `STILL_LIMIT`, where the locks guard work outside Postgres that a rollback would not stop."""
        await self.execute("SET LOCAL idle_in_transaction_session_timeout = 0")

    def after_commit(self, action: Callable[[], None]) -> None:
        self._after.append(action)

    async def _ready(self) -> "asyncpg.Pool | asyncpg.pool.PoolConnectionProxy":
        if groups := self._deferred.groups:
            self._deferred = Deferred()
            for query, rows, then in groups:
                if then is None:
                    await self._executor.executemany(query, rows)
                else:
                    for row in await self._executor.fetchmany(query, rows):
                        then(row)
        return self._executor

    async def _flush(self) -> None:
        await self._ready()
        if self._keys:
            subjects, messages = [each for each, _ in self._messages], [each for _, each in self._messages]
            await self.execute(_FLUSH, subjects, messages, self._database.schema, list(self._keys))


class Database(Queries):
    def __init__(self, pool: "asyncpg.Pool", service: str, telemetry: Telemetry) -> None:
        super().__init__(pool)
        self.service = service
        self.schema = schema_of(service)
        self.telemetry = telemetry
        self._pool = pool

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        async with self._pool.acquire(timeout=30) as connection, connection.transaction():
            transaction = Transaction(connection, self)
            yield transaction
            await transaction._flush()
        for action in transaction._after:
            action()


def schema_of(service: str) -> str:
    return service.replace("-", "_")


@asynccontextmanager
async def open_database(
    url: str, service: str, migrations: Path, telemetry: Telemetry
) -> AsyncIterator[Database]:
    """Waits for Postgres, and brings the service's schema up to date."""
    pool = await _connect(url, service)
    try:
        async with pool.acquire() as connection:
            await migrate(connection, schema_of(service), components(service, migrations))
        yield Database(pool, service, telemetry)
    finally:
        pool.terminate()


async def _connect(url: str, service: str) -> "asyncpg.Pool":
    while True:
        try:
            return await asyncpg.create_pool(
                url,
                min_size=1,
                max_size=10,
                init=_use_json,
                reset=_keep_session,
                # Our queries are short. Where Postgres overrates one, compiling it takes longer than running it.
                server_settings={
                    "search_path": schema_of(service),
                    "application_name": service,
                    "jit": "off",
                    "idle_in_transaction_session_timeout": STILL_LIMIT,
                },
            )
        except ssl.SSLCertVerificationError as error:
            raise BadSettings(distrust("Postgres", error)) from None
        except (
            ValueError,
            asyncpg.InvalidAuthorizationSpecificationError,
            asyncpg.InvalidCatalogNameError,
        ) as error:
            raise BadSettings(f"CROSSDOCK_DATABASE_URL: {error}") from None
        except DATABASE_DOWN as error:
            log.warning("waiting for Postgres: %s", error)
            await asyncio.sleep(1)


async def _use_json(connection: "asyncpg.Connection") -> None:
    def encode(value: object) -> str:
        return to_json(value).decode()

    await connection.set_type_codec("jsonb", encoder=encode, decoder=json.loads, schema="pg_catalog")


async def _keep_session(connection: "asyncpg.Connection") -> None:
    """Pooled connections hold no session state, so the round trip that would clear it is saved."""
