"""Databases of a test's own, in a stack's Postgres."""

from urllib.parse import urlsplit

import asyncpg

from crossdock_chassis import migrating
from crossdock_chassis.database import schema_of
from crossdock_embedded.backups.tables import migrations_of, services
from crossdock_proto.base import new_id


async def query(url, statement, *values):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetch(statement, *values)
    finally:
        await connection.close()


async def new_database(server_url):
    name = f"test_{new_id()}"
    await query(server_url, f"CREATE DATABASE {name}")
    return urlsplit(server_url)._replace(path=f"/{name}").geturl()


async def part_migrated(url):
    """As a release left it that had only the first migration of each component."""
    for service in services():
        connection = await asyncpg.connect(url, server_settings={"search_path": schema_of(service)})
        folders = migrating.components(service, migrations_of(service))
        await migrating.migrate(connection, schema_of(service), folders, only={name: [1] for name in folders})
        await connection.close()
