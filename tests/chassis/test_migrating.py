"""The real services' migrations, under replicas that start together and beside those that run."""

import asyncio
import re

import asyncpg
import pytest

from crossdock_chassis import migrating
from crossdock_chassis.database import open_database, schema_of
from crossdock_chassis.telemetry import Telemetry
from crossdock_embedded.backups.tables import migrations_of, services
from tests.harness.databases import new_database, part_migrated, query
from tests.harness.waiting import eventually

DESTRUCTIVE = re.compile(r"\b(DROP (TABLE|COLUMN)|RENAME|SET NOT NULL|SET DATA TYPE)\b")


def every_migration(service):
    folders = migrating.components(service, migrations_of(service))
    return {(name, n): path for name, each in folders.items() for n, path in migrating.numbered(each).items()}


async def start(url, service, folder=None):
    async with open_database(url, service, folder or migrations_of(service), Telemetry()) as database:
        return {tuple(row) for row in await database.fetch("SELECT component, number FROM migrations")}


@pytest.mark.slow
@pytest.mark.parametrize("before", ["empty", "first migrations only"])
async def test_four_replicas_of_every_service_start_together(stack, before):
    url = await new_database(stack.database_url)
    if before != "empty":
        await part_migrated(url)
    starting = services() * 4
    seen = await asyncio.gather(*(start(url, service) for service in starting))
    assert len(services()) == 8
    assert seen == [every_migration(service).keys() for service in starting]
    assert len(await query(url, "SELECT FROM scheduler.setups")) == 1


@pytest.mark.slow
async def test_a_migration_that_waits_for_a_table_lets_others_query_it_and_start(stack, tmp_path, caplog):
    url, old, new = await new_database(stack.database_url), tmp_path / "old", tmp_path / "new"
    for folder in (old, new):
        folder.mkdir()
        (folder / "0001_numbers.sql").write_text("CREATE TABLE numbers (value int)")
    (new / "0002_more.sql").write_text("ALTER TABLE numbers ADD more int")
    await start(url, "counter", old)
    reader = await asyncpg.connect(url)
    try:
        async with reader.transaction():
            await reader.fetch("SELECT FROM counter.numbers")
            upgrade = asyncio.create_task(start(url, "counter", new))
            await eventually(lambda: "tries again" in caplog.text)
            assert await query(url, "SELECT FROM counter.numbers") == []
            assert ("counter", 2) not in await start(url, "counter", old)
        assert ("counter", 2) in await upgrade

        await migrating.hold_off(reader, schema_of("counter"))  # As a backup does.
        assert ("counter", 2) in await start(url, "counter", new)
    finally:
        await reader.close()


def test_a_migration_that_takes_something_away_says_which_releases_can_bear_it():
    for service in services():
        for (_, number), path in every_migration(service).items():
            needed = migrating.needs(text := path.read_text())
            assert needed <= number if needed else not DESTRUCTIVE.search(text), (
                f"see docs/backups.md: {path}"
            )
