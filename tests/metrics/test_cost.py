"""A batch's cost, counted in the rows that Postgres reads and writes for it."""

import asyncio
from array import array
from contextlib import asynccontextmanager
from datetime import timedelta
from unittest.mock import AsyncMock

from crossdock_chassis.database import open_database
from crossdock_chassis.telemetry import Telemetry
from crossdock_metrics_ingest.app import SERVICE
from crossdock_metrics_ingest.batch import Batch
from crossdock_metrics_ingest.ingest import Delivery, Ingest, Label
from crossdock_metrics_ingest.points import Points
from crossdock_proto.attempts import Standing
from tests.metrics.test_service import Attempt

ROWS = """
SELECT sum(seq_tup_read + idx_tup_fetch + n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_xact_user_tables
WHERE relid = 'chunks'::regclass
"""


class Metered:
    def __init__(self, database):
        self.database, self.rows = database, None

    @asynccontextmanager
    async def transaction(self):
        async with self.database.transaction() as tx:
            before = await tx.fetchval(ROWS)
            yield tx
            self.rows = await tx.fetchval(ROWS) - before


def batch(steps):
    ones = array("q", [1]) * len(steps)
    return Batch({("loss", "train"): Points(array("q", steps), array("d", [0.5]) * len(steps), ones, ones)})


async def costs(stack, sizes):
    """For each attempt: of a new batch, of that batch again, and of its points again under a new number."""
    async with open_database(stack.database_url, SERVICE.name, SERVICE.migrations, Telemetry()) as database:
        metered, found = Metered(database), []
        ingest = Ingest(metered, AsyncMock(), timedelta(days=1), 2**20, 2**20)
        for attempt, stored in sizes.items():
            ids = {"attempt_id": attempt.id, "task_id": attempt.task_id, "team": "default"}
            standing = Standing(**ids, number=1, ended_at=None, secrets=[], traceparent="")
            await ingest.store(
                Delivery(standing, Label(attempt.source, 1, 0, 1, False), batch(range(stored))), small=False
            )
            found.append([])
            for number in (2, 2, 3):
                more = batch(range(stored, stored + 500))
                await ingest.store(
                    Delivery(standing, Label(attempt.source, number, 0, 1, False), more), small=True
                )
                found[-1].append(metered.rows)
    return found


def test_a_batch_and_its_repeat_cost_the_same_at_a_million_stored_points_as_at_a_thousand(stack):
    sizes = {Attempt.of_new_task(stack): stored for stored in (1_000_000, 1000)}

    at_a_million, at_a_thousand = asyncio.run(costs(stack, sizes))

    assert at_a_million == at_a_thousand
    new, repeat, overlapping = at_a_million
    assert (new, repeat) == (1, 0)
    assert 0 < overlapping < 10
    for attempt, stored in sizes.items():
        assert attempt.read("metrics")["series"][0]["points"] == stored + 500
