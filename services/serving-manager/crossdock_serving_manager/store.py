"""SQL."""

import re
from datetime import datetime

from asyncpg import Record

from crossdock_chassis.database import Queries, Transaction
from crossdock_chassis.paging import resolve_id
from crossdock_serving_manager.records import StoredEndpoint

_SAVE = """
INSERT INTO endpoints (id, team, name, task_ids, review_at, record) VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (id) DO UPDATE SET task_ids = $4, review_at = $5, record = $6 WHERE endpoints.team = $2
"""
_PAGE = """
SELECT position, record FROM endpoints WHERE team = $1 AND ($2::bigint IS NULL OR position < $2)
ORDER BY position DESC LIMIT $3 + 1
"""


def read(row: Record) -> StoredEndpoint:
    return StoredEndpoint.read(row["record"])


async def _one(db: Queries, query: str, *values: object) -> StoredEndpoint | None:
    row = await db.fetchrow(query, *values)
    return None if row is None else read(row)


async def resolve(db: Queries, team: str, given: str) -> str:
    """The id of the team's endpoint with this id, this name or this start of an id, in that order."""
    query = "SELECT id FROM endpoints WHERE team = $1 AND $2 IN (id, name) ORDER BY id = $2 DESC LIMIT 1"
    named: str | None = await db.fetchval(query, team, given) if re.fullmatch(r"[\w.-]+", given) else None
    return named or await resolve_id(db, "endpoints", "endpoint", team, given)


async def get(db: Queries, endpoint_id: str) -> StoredEndpoint | None:
    return await _one(db, "SELECT record FROM endpoints WHERE id = $1", endpoint_id)


async def lock(tx: Transaction, endpoint_id: str) -> StoredEndpoint | None:
    return await _one(tx, "SELECT record FROM endpoints WHERE id = $1 FOR UPDATE", endpoint_id)


async def lock_by_task(tx: Transaction, task_id: str) -> StoredEndpoint | None:
    return await _one(tx, "SELECT record FROM endpoints WHERE task_ids @> ARRAY[$1] FOR UPDATE", task_id)


async def lock_due(tx: Transaction, now: datetime) -> StoredEndpoint | None:
    return await _one(tx, "SELECT record FROM endpoints WHERE review_at <= $1 LIMIT 1 FOR UPDATE", now)


async def lock_names(tx: Transaction, team: str) -> set[str]:
    """The names in use in a team. No other endpoint is made until this transaction ends."""
    await tx.execute("SELECT pg_advisory_xact_lock(hashtext('serving_manager'), hashtext('create'))")
    return {row["name"] for row in await tx.fetch("SELECT name FROM endpoints WHERE team = $1", team)}


async def announce_use(tx: Transaction, model_id: str) -> None:
    """`users_of` waits until this transaction ends."""
    await tx.execute("SELECT pg_advisory_xact_lock_shared(hashtext('served model'), hashtext($1))", model_id)


async def users_of(tx: Transaction, team: str, model_id: str) -> list[StoredEndpoint]:
    await tx.execute("SELECT pg_advisory_xact_lock(hashtext('served model'), hashtext($1))", model_id)
    query = (
        "SELECT record FROM endpoints WHERE team = $1 AND (record @> $2 OR record @> $3) ORDER BY position"
    )
    wanted = {"model_id": model_id}
    rows = await tx.fetch(query, team, wanted, {"replicas": [wanted | {"stopping": False}]})
    return [read(row) for row in rows]


async def next_review(db: Queries) -> datetime | None:
    soonest: datetime | None = await db.fetchval("SELECT min(review_at) FROM endpoints")
    return soonest


async def page_of(db: Queries, team: str, cursor: int | None, limit: int) -> list[Record]:
    return await db.fetch(_PAGE, team, cursor, limit)


async def everything(db: Queries) -> list[StoredEndpoint]:
    return [read(row) for row in await db.fetch("SELECT record FROM endpoints ORDER BY position")]


async def save(tx: Transaction, endpoint: StoredEndpoint, review_at: datetime | None) -> None:
    task_ids = [replica.task_id for replica in endpoint.replicas]
    await tx.execute(_SAVE, endpoint.id, endpoint.team, endpoint.name, task_ids, review_at, endpoint)


async def delete(tx: Transaction, endpoint_id: str) -> None:
    await tx.execute("DELETE FROM endpoints WHERE id = $1", endpoint_id)
