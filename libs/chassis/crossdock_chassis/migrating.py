"""Applies numbered SQL files, each once, in order.

A migration leaves earlier releases working, so their replicas run on, and restart, during an upgrade. One that
cannot starts with the line `-- needs: N`, and a release that lacks that component's migration N then refuses to start.
"""

import asyncio
import logging
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TypeAlias

import asyncpg

from crossdock_chassis.settings import BadSettings

log = logging.getLogger(__name__)

Connection: TypeAlias = "asyncpg.pool.PoolConnectionProxy | asyncpg.Connection"

_KEY = "hashtext('migrate'), hashtext($1)"
_TABLE = """
CREATE TABLE IF NOT EXISTS migrations (
    component text, number int, applied_at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (component, number))
"""
_NEEDS = "ALTER TABLE migrations ADD IF NOT EXISTS needs int"
"""Only where it is wanted, since its lock keeps every replica from starting until the commit."""
_LOCK_PATIENCE = "2s"
"""While a migration waits for a table, all queries of that table wait behind it."""
_RETRY_PAUSE = 1


def components(service: str, own: Path) -> dict[str, Path]:
    """The folders whose migrations make a service's schema."""
    return {"chassis": Path(__file__).with_name("migrations"), service: own}


def numbered(folder: Path) -> dict[int, Path]:
    """A file is named like `0001_tasks.sql`."""
    return {int(path.name.split("_")[0]): path for path in folder.glob("*.sql")}


def needs(text: str) -> int | None:
    found = re.match(r"-- needs: (\d+)\n", text)
    return int(found[1]) if found else None


async def lock(connection: Connection, schema: str) -> None:
    """Until the transaction ends, no other migrates the schema."""
    await connection.execute(f"SELECT pg_advisory_xact_lock({_KEY})", schema)


async def hold_off(connection: Connection, schema: str) -> None:
    """Until the connection ends, none migrates the schema. A replica with nothing to apply still starts."""
    await connection.execute(f"SELECT pg_advisory_lock_shared({_KEY})", schema)


async def migrate(
    connection: Connection,
    schema: str,
    folders: Mapping[str, Path],
    only: Mapping[str, Collection[int]] | None = None,
) -> None:
    """All or nothing, and one replica at a time. `only` gives the numbers to apply, by component."""
    while await _pending(connection, schema, folders, only):
        try:
            async with connection.transaction():
                await lock(connection, schema)
                await _apply(connection, schema, await _pending(connection, schema, folders, only))
        except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
            log.warning("a migration waits for a table that is in use, and tries again")
            await asyncio.sleep(_RETRY_PAUSE)


async def _pending(
    connection: Connection,
    schema: str,
    folders: Mapping[str, Path],
    only: Mapping[str, Collection[int]] | None,
) -> list[tuple[str, int, Path]]:
    exists = "SELECT true FROM pg_tables WHERE schemaname = $1 AND tablename = 'migrations'"
    applied = (
        f"SELECT component, number, (to_jsonb(m) ->> 'needs')::int AS needs FROM \"{schema}\".migrations AS m"
    )
    rows = await connection.fetch(applied) if await connection.fetchval(exists, schema) else []
    pending = []
    for component, folder in folders.items():
        files = numbered(folder)
        done = {row["number"]: row["needs"] for row in rows if row["component"] == component}
        if barring := [number for number, needed in done.items() if needed and needed not in files]:
            raise BadSettings(
                f"a later release of Crossdock has changed the schema {schema} in a way that this one cannot use "
                f"({component} migration {max(barring)}); run that release"
            )
        wanted = files.keys() if only is None else files.keys() & set(only.get(component, ()))
        pending += [(component, number, files[number]) for number in sorted(wanted - done.keys())]
    return pending


async def _apply(connection: Connection, schema: str, pending: list[tuple[str, int, Path]]) -> None:
    if not pending:  # Another replica was first.
        return
    await connection.execute(f"SET LOCAL lock_timeout = '{_LOCK_PATIENCE}'")
    # Creating a schema takes a right that an operator who made it beforehand need not grant.
    if not await connection.fetchval("SELECT 1 FROM pg_namespace WHERE nspname = $1", schema):
        await connection.execute(f'CREATE SCHEMA "{schema}"')
    await connection.execute(_TABLE)
    for component, number, path in pending:
        await connection.execute(text := path.read_text())
        await connection.execute("INSERT INTO migrations VALUES ($1, $2)", component, number)
        if needed := needs(text):
            await connection.execute(_NEEDS)
            record = "UPDATE migrations SET needs = $3 WHERE component = $1 AND number = $2"
            await connection.execute(record, component, number, needed)
    await connection.execute("SET LOCAL lock_timeout = DEFAULT")
