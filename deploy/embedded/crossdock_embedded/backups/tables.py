"""Copies the services' schemas out of Postgres and into it. The tables' shapes come from the migrations."""

from collections.abc import AsyncIterator, Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import asyncpg

from crossdock.errors import Conflict, Invalid
from crossdock_chassis import migrating
from crossdock_chassis.database import schema_of
from crossdock_chassis.process import service_names
from crossdock_embedded.backups.archive import Reader, Schema, Writer, table_member

_TABLES = """
SELECT relname, array_agg(attname::text ORDER BY attnum) FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
WHERE relnamespace = to_regnamespace($1) AND relkind = 'r' AND relname <> 'migrations'
    AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
GROUP BY relname ORDER BY relname
"""
_SEQUENCES = "SELECT relname FROM pg_class WHERE relnamespace = to_regnamespace($1) AND relkind = 'S'"
_FOREIGN_KEYS = """
SELECT conrelid::regclass::text, quote_ident(conname), pg_get_constraintdef(oid) FROM pg_constraint
WHERE connamespace = to_regnamespace($1) AND contype = 'f'
"""
_OWNER = "SELECT nspowner::regrole::text FROM pg_namespace WHERE nspname = $1"


def migrations_of(service: str) -> Path | None:
    """Found without importing the service, whose extra need not be installed."""
    package = find_spec(f"crossdock_{schema_of(service)}")
    folder = Path(package.origin).with_name("migrations") if package and package.origin else None
    return folder if folder and folder.is_dir() else None


def services() -> list[str]:
    """Those that have a schema."""
    return [service for service in service_names() if migrations_of(service)]


async def columns(connection: asyncpg.Connection, service: str) -> dict[str, list[str]]:
    """By table. Postgres computes the generated ones again."""
    return {row[0]: row[1] for row in await connection.fetch(_TABLES, schema_of(service))}


async def dump(connection: asyncpg.Connection, service: str, archive: Writer) -> Schema:
    """In the caller's snapshot."""
    schema, tables = schema_of(service), await columns(connection, service)
    for table, names in tables.items():
        with archive.member(table_member(service, table)) as write:
            await connection.copy_from_table(
                table, schema_name=schema, columns=names, output=partial(_pass_on, write)
            )
    applied = f'SELECT component, array_agg(number ORDER BY number) FROM "{schema}".migrations GROUP BY 1'
    return Schema(
        migrations={row[0]: row[1] for row in await connection.fetch(applied)},
        tables=tables,
        # A sequence is in no snapshot, so this is at least as far on as every row.
        sequences={
            name: await connection.fetchval(f'SELECT last_value FROM "{schema}"."{name}"')
            for (name,) in await connection.fetch(_SEQUENCES, schema)
        },
    )


async def _pass_on(write: Callable[[bytes], None], chunk: bytes) -> None:
    write(chunk)


def require_known(archive: Reader) -> None:
    """Only then may a service's name from the manifest stand in SQL."""
    for service, saved in archive.manifest.schemas.items():
        own = migrations_of(service) if service in service_names() else None
        known = migrating.components(service, own) if own else {}
        if not known or any(
            component not in known or set(numbers) - migrating.numbered(known[component]).keys()
            for component, numbers in saved.migrations.items()
        ):
            raise Invalid(
                f"the backup is of release {archive.manifest.release}, whose {service} has a later schema",
                "Restore it with that release, or a later one.",
            )


async def clear(connection: asyncpg.Connection, service: str) -> None:
    """A schema that was made for the service's role stays that role's."""
    schema = schema_of(service)
    if owner := await connection.fetchval(_OWNER, schema):
        await connection.execute(f'DROP SCHEMA "{schema}" CASCADE')
        await connection.execute(f'CREATE SCHEMA "{schema}" AUTHORIZATION {owner}')


async def load(connection: asyncpg.Connection, service: str, archive: Reader) -> None:
    """In the caller's transaction: builds the schema as it was, fills it, and brings it up to date."""
    schema, saved, own = schema_of(service), archive.manifest.schemas[service], migrations_of(service)
    assert own
    await connection.execute(f'SET LOCAL search_path = "{schema}"')
    await connection.execute(f"SET LOCAL ROLE {await connection.fetchval(_OWNER, schema) or 'NONE'}")
    await migrating.migrate(connection, schema, migrating.components(service, own), only=saved.migrations)
    if await columns(connection, service) != saved.tables:
        raise Conflict(f"the backup's tables of {service} are not those that its migrations make")
    # What the triggers wrote is in the backup. The keys are checked once, when every table is full.
    foreign_keys = await connection.fetch(_FOREIGN_KEYS, schema)
    for table, name, _ in foreign_keys:
        await connection.execute(f"ALTER TABLE {table} DROP CONSTRAINT {name}")
    for table, names in saved.tables.items():
        await connection.execute(f'ALTER TABLE "{table}" DISABLE TRIGGER USER; TRUNCATE "{table}"')
        rows = _chunks(archive, table_member(service, table))
        await connection.copy_to_table(table, columns=names, source=rows)
        await connection.execute(f'ALTER TABLE "{table}" ENABLE TRIGGER USER; ANALYZE "{table}"')
    for table, name, definition in foreign_keys:
        await connection.execute(f"ALTER TABLE {table} ADD CONSTRAINT {name} {definition}")
    for name, value in saved.sequences.items():
        await connection.execute("SELECT setval($1::text::regclass, $2)", name, value)
    await migrating.migrate(connection, schema, migrating.components(service, own))
    await connection.execute("SET LOCAL ROLE NONE")


async def _chunks(archive: Reader, member: str) -> AsyncIterator[bytes]:
    for chunk in archive.chunks(member):
        yield chunk
