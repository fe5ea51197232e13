"""Takes a backup, and restores one."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncpg

from crossdock._version import __version__
from crossdock.errors import CrossdockError, Invalid
from crossdock_chassis import migrating
from crossdock_chassis.database import DATABASE_DOWN, schema_of
from crossdock_embedded.backups import emptiness, files, renumbering, tables
from crossdock_embedded.backups.archive import FORMAT, Manifest, Reader, Writer
from crossdock_embedded.backups.installations import Installation
from crossdock_model_registry.stores.directory import Stores

_PATIENCE = 60
"""Seconds for Postgres to start."""
_SESSION = {
    "application_name": "crossdock-backup",
    # The text of a value must not depend on the server's settings.
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "statement_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
}


async def back_up(source: Installation, archive: Writer, with_files: bool) -> Manifest:
    source.keyring.save(archive)
    async with _connected(source) as connection:
        for (
            service
        ) in tables.services():  # Before the snapshot, which would not see a rewritten table's rows.
            await migrating.hold_off(connection, schema_of(service))
        async with connection.transaction(isolation="repeatable_read", readonly=True):
            taken_at = await connection.fetchval("SELECT now()")
            schemas = {
                service: await tables.dump(connection, service, archive)
                for service in tables.services()
                if await tables.columns(connection, service)
            }
            if not schemas:
                raise Invalid("that database holds nothing of Crossdock's", "Check CROSSDOCK_DATABASE_URL.")
            stored = await files.listed(connection) if with_files and "model-registry" in schemas else []
    async with _stores_of(source) as stores:
        saved = await files.save(stores, stored, archive) if with_files else None
    manifest = Manifest(
        kind="crossdock-backup",
        format=FORMAT,
        release=__version__,
        taken_at=taken_at,
        schemas=schemas,
        files=saved,
        addresses=source.addresses,
        members=archive.members,
    )
    archive.finish(manifest)
    return manifest


async def restore(target: Installation, archive: Reader) -> int:
    """In one transaction, which commits once the files and keys are in place. Returns how many attempts were live."""
    manifest, keys = archive.manifest, target.keyring.changes(archive)
    async with _connected(target) as connection, _stores_of(target) as stores, connection.transaction():
        for service in tables.services():  # A service that starts meanwhile waits.
            await migrating.lock(connection, schema_of(service))
        await emptiness.require_stopped_and_empty(connection)
        for service in tables.services():
            await tables.clear(connection, service)
            if service in manifest.schemas:
                await tables.load(connection, service, archive)
        await renumbering.renumber(connection, manifest.schemas)
        if manifest.files and "model-registry" in manifest.schemas:
            await files.restore(connection, stores, manifest.files, archive)
        live = "SELECT count(*) FROM scheduler.attempts WHERE ended_at IS NULL"
        count: int = await connection.fetchval(live) if "scheduler" in manifest.schemas else 0
        target.keyring.write(keys)
    return count


@asynccontextmanager
async def _stores_of(installation: Installation) -> AsyncIterator[Stores]:
    stores = Stores(installation.settings)
    try:
        yield stores
    finally:
        await stores.close()


@asynccontextmanager
async def _connected(installation: Installation) -> AsyncIterator[asyncpg.Connection]:
    assert installation.settings.database_url
    connection = await _connect(installation.settings.database_url.get_secret_value())
    try:
        yield connection
    except asyncpg.InsufficientPrivilegeError as error:
        remedy = "Connect as a superuser, or as the database's owner with every service's role."
        raise Invalid(f"Postgres refuses: {error}", remedy) from None
    except (asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise CrossdockError(f"Postgres: {error.args[0]}") from None  # Its detail can quote a row.
    finally:
        connection.terminate()


async def _connect(url: str) -> asyncpg.Connection:
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return await asyncpg.connect(url, server_settings=_SESSION, statement_cache_size=0, timeout=20)
        except (ConnectionRefusedError, asyncpg.CannotConnectNowError) as error:
            if time.monotonic() > deadline:
                raise CrossdockError(f"Postgres does not answer: {error}") from None
        except (ValueError, asyncpg.PostgresError, *DATABASE_DOWN) as error:
            raise Invalid(f"CROSSDOCK_DATABASE_URL: {error or type(error).__name__}") from None
        await asyncio.sleep(0.1)
