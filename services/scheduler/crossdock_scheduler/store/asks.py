"""Asks as they are stored. Many tasks share one, so each is parsed once."""

import json
from functools import lru_cache

from crossdock_chassis.database import Transaction
from crossdock_scheduler.policy.snapshot import Ask


def written(ask: Ask) -> str:
    return json.dumps(ask._asdict())


@lru_cache(maxsize=100_000)
def read(text: str) -> Ask:
    return Ask(**{field: value for field, value in json.loads(text).items() if field in Ask._fields})


async def stop_outranking(tx: Transaction, task_id: str) -> None:
    """For a task that is locked, and not queued."""
    ask = read(await tx.fetchval("SELECT ask FROM tasks WHERE id = $1", task_id))
    await tx.execute(
        "UPDATE tasks SET ask = $2 WHERE id = $1", task_id, written(ask._replace(outranks=False))
    )
