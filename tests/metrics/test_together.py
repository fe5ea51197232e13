"""Small batches that arrive together share a transaction."""

import asyncio
from datetime import timedelta
from unittest.mock import AsyncMock

from crossdock._tracking.records import Lines
from crossdock_chassis.database import open_database
from crossdock_chassis.telemetry import Telemetry
from crossdock_metrics_ingest.app import SERVICE
from crossdock_metrics_ingest.ingest import Delivery, Ingest, Label, lock
from crossdock_proto.attempts import Standing
from tests.metrics.test_cost import batch
from tests.metrics.test_service import Attempt

WRITERS = "SELECT count(DISTINCT xmin::text) FROM sources WHERE source = ANY($1)"


def delivery(attempt, number):
    ids = {"attempt_id": attempt.id, "task_id": attempt.task_id, "team": "default"}
    standing, content = Standing(**ids, number=1, ended_at=None, secrets=[], traceparent=""), batch([number])
    content.console.append(Lines("stdout", f"{attempt.task_id} {number}", "\n", 1))
    return Delivery(standing, Label(attempt.source, number, 0, 1, False), content)


async def test_each_task_gets_its_own_once_and_none_waits_for_anothers_lock(stack):
    locked, *free = everyone = [Attempt.of_new_task(stack) for _ in range(4)]
    async with open_database(stack.database_url, SERVICE.name, SERVICE.migrations, Telemetry()) as database:
        ingest = Ingest(database, AsyncMock(), timedelta(days=1), 2**20, 2**20)

        def send(attempts, number):
            return asyncio.gather(*(ingest.store(delivery(each, number), small=True) for each in attempts))

        await send(everyone, 1)
        async with database.transaction() as deletion:
            await lock(deletion, locked.task_id)
            waiting = send([locked], 2)
            await asyncio.wait_for(send([*free, *free], 2), 10)
            assert not waiting.done()
        await waiting
        # The summaries' round may hold a task for a moment, which is then stored alone.
        writers = []
        for number in range(3, 40):
            await send(everyone, number)
            writers.append(await database.fetchval(WRITERS, [each.source for each in everyone]))
    assert min(writers) == 1
    for each in everyone:
        assert each.read("metrics")["series"][0]["points"] == 39
        assert stack.console(each.task_id) == [f"{each.task_id} {number}" for number in range(1, 40)]
