"""Applies numbered SQL files, each once, in order."""

from collections.abc import Mapping
from pathlib import Path

import asyncpg

from crossdock_chassis.settings import BadSettings


async def migrate(
    connection: "asyncpg.pool.PoolConnectionProxy | asyncpg.Connection",
    schema: str,
    folders: Mapping[str, Path],
) -> None:
    """All or nothing, and one replica at a time. A file is named like `0001_tasks.sql`."""
    async with connection.transaction():
        await connection.execute("SELECT pg_advisory_xact_lock(hashtext('migrate'), hashtext($1))", schema)
        # Creating a schema takes a right that an operator who made it beforehand need not grant.
        if not await connection.fetchval("SELECT 1 FROM pg_namespace WHERE nspname = $1", schema):
            await connection.execute(f'CREATE SCHEMA "{schema}"')
        await connection.execute(
            """CREATE TABLE IF NOT EXISTS migrations (
                component text, number int, applied_at timestamptz NOT NULL DEFAULT now(),
                PRIMARY KEY (component, number))"""
        )
        for component, folder in folders.items():
            files = {int(path.name.split("_")[0]): path for path in folder.glob("*.sql")}
            rows = await connection.fetch("SELECT number FROM migrations WHERE component = $1", component)
            applied = {row["number"] for row in rows}
            if unknown := applied - files.keys():
                raise BadSettings(
                    f"a later release of Crossdock has changed the schema {schema} "
                    f"({component} migration {max(unknown)}); run that release"
                )
            for number in sorted(files.keys() - applied):
                await connection.execute(files[number].read_text())
                await connection.execute("INSERT INTO migrations VALUES ($1, $2)", component, number)
