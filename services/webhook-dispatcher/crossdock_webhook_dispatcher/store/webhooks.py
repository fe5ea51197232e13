"""SQL for webhooks."""

from collections.abc import Collection
from datetime import datetime

from asyncpg import Record
from pydantic import Field

from crossdock_chassis.database import Queries, Transaction
from crossdock_chassis.problems import NotFound
from crossdock_proto.base import Contract, now
from crossdock_proto.webhooks import Webhook, WebhookFormat

ROSTER_KEY = "webhooks"
"""Rung when a webhook is made or deleted. Any other change to one, or to its deliveries, rings its id."""


class StoredWebhook(Contract):
    id: str
    team: str
    user: str
    url: str
    sealed_url: bytes = Field(repr=False)
    label: str
    types: list[str]
    projects: list[str]
    format: WebhookFormat
    disabled_reason: str | None = None
    failing_since: datetime | None = None
    paused_until: datetime | None = None
    sealed_secret: bytes = Field(repr=False)
    secret_request: str
    secret_user: str
    secret_made_at: datetime
    sealed_old_secret: bytes | None = Field(None, repr=False)
    old_secret_expires_at: datetime | None = None


_COLUMNS = ", ".join(f'"{name}"' for name in StoredWebhook.model_fields)
_VALUES = ", ".join(f"${number + 1}" for number in range(len(StoredWebhook.model_fields)))
_VIEW = """
SELECT *, (SELECT count(*) FROM deliveries WHERE webhook_id = webhooks.id AND status = 'pending') AS pending
FROM webhooks
"""


async def add(tx: Transaction, webhook: StoredWebhook) -> bool:
    """False if the id is taken."""
    tx.notify(ROSTER_KEY)
    insert = f"INSERT INTO webhooks ({_COLUMNS}) VALUES ({_VALUES}) ON CONFLICT DO NOTHING RETURNING true"
    return bool(await tx.fetchval(insert, *dict(webhook).values()))


async def save(tx: Transaction, webhook: StoredWebhook) -> None:
    await tx.execute(f"UPDATE webhooks SET ({_COLUMNS}) = ({_VALUES}) WHERE id = $1", *dict(webhook).values())
    tx.notify(webhook.id)


async def delete(tx: Transaction, team: str, webhook_id: str) -> None:
    await tx.execute("DELETE FROM webhooks WHERE team = $1 AND id = $2", team, webhook_id)
    tx.notify(ROSTER_KEY)


async def get(db: Queries, webhook_id: str) -> StoredWebhook | None:
    return _stored(await db.fetchrow("SELECT * FROM webhooks WHERE id = $1", webhook_id))


async def lock(tx: Transaction, webhook_id: str) -> StoredWebhook | None:
    return _stored(await tx.fetchrow("SELECT * FROM webhooks WHERE id = $1 FOR NO KEY UPDATE", webhook_id))


async def lock_enabled(tx: Transaction, ids: Collection[str]) -> set[str]:
    query = "SELECT id FROM webhooks WHERE id = ANY($1) AND enabled ORDER BY id FOR NO KEY UPDATE"
    return {row["id"] for row in await tx.fetch(query, list(ids))}


async def lock_count(tx: Transaction, team: str) -> int:
    """How many the team has. Nobody else adds one until the transaction ends."""
    await tx.execute("SELECT pg_advisory_xact_lock(hashtext('webhooks'), hashtext($1))", team)
    return int(await tx.fetchval("SELECT count(*) FROM webhooks WHERE team = $1", team))


async def ids(db: Queries) -> set[str]:
    return {row["id"] for row in await db.fetch("SELECT id FROM webhooks")}


async def filters(db: Queries, teams: Collection[str]) -> list[Record]:
    query = "SELECT id, team, types, projects FROM webhooks WHERE team = ANY($1) AND enabled"
    return await db.fetch(query, list(teams))


async def view(db: Queries, webhook_id: str) -> Webhook:
    row = await db.fetchrow(f"{_VIEW} WHERE id = $1", webhook_id)
    if row is None:
        raise deleted(webhook_id)
    return read_view(row)


async def page_of(db: Queries, team: str, cursor: int | None, limit: int) -> list[Record]:
    query = (
        f"{_VIEW} WHERE team = $1 AND ($2::bigint IS NULL OR position < $2) ORDER BY position DESC LIMIT $3"
    )
    return await db.fetch(query, team, cursor, limit + 1)


def read_view(row: Record) -> Webhook:
    at = now()
    passed = [name for name in ("paused_until", "old_secret_expires_at") if row[name] and row[name] <= at]
    return Webhook.read(dict(row) | dict.fromkeys(passed))


def deleted(webhook_id: str) -> NotFound:
    return NotFound(f"webhook {webhook_id[:8]} has just been deleted")


def _stored(row: Record | None) -> StoredWebhook | None:
    return None if row is None else StoredWebhook.read(dict(row))
