"""SQL for deliveries. Whatever takes a transaction needs the webhook's row locked in it.

Without that lock, a delivery could join the back of its key just as the one before it ends, and never be due.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from asyncpg import Record

from crossdock_chassis.database import Queries, Transaction
from crossdock_chassis.problems import Invalid, NotFound
from crossdock_proto.base import now
from crossdock_proto.webhooks import PING_TYPE, Delivery, DeliveryStatus, DeliveryTry, WebhookFormat

KEPT = timedelta(days=7)
_TRIES_KEPT = 20
_MOST_HASTENED = 3
"""An event that the receiver always refuses must not be tried again at every success of another."""

_ADD = """
INSERT INTO deliveries (webhook_id, id, key, type, subject, body, queued_at)
SELECT *, $7 FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[], $6::text[])
ON CONFLICT DO NOTHING
"""
# An order that only `deliveries_pending` has. Any other index would walk the whole log for each key.
_PROMOTE = """
UPDATE deliveries SET next_try_at = $3
WHERE webhook_id = $1 AND key = $2 AND next_try_at IS NULL AND id = (
    SELECT id FROM deliveries WHERE (webhook_id, key) >= ($1, $2) AND status = 'pending'
    ORDER BY webhook_id, key, position LIMIT 1)
"""
_NEXT = """
SELECT id, key, type, CASE WHEN next_try_at <= $3 THEN body END AS body, failures, try_count, queued_at, next_try_at
FROM deliveries WHERE webhook_id = $1 AND next_try_at IS NOT NULL AND id <> ALL($2) ORDER BY next_try_at LIMIT $4
"""
# `try_count` leaves alone a delivery that another leader has tried meanwhile.
_SETTLE = f"""
UPDATE deliveries SET status = $4, next_try_at = $5, failures = failures + 1, try_count = try_count + 1,
    tries = CASE WHEN try_count < {_TRIES_KEPT} THEN tries ELSE tries - 0 END || $6::jsonb
WHERE webhook_id = $1 AND id = $2 AND try_count = $3
"""
_HASTEN = f"""
UPDATE deliveries SET next_try_at = $2, hastened = hastened + 1
WHERE webhook_id = $1 AND next_try_at > $2 AND hastened < {_MOST_HASTENED}
"""
_START_AFRESH = """
UPDATE deliveries SET next_try_at = least(next_try_at, $2), failures = 0, hastened = 0
WHERE webhook_id = $1 AND next_try_at IS NOT NULL AND failures > 0
"""
_REQUEUE = """
UPDATE deliveries SET status = 'pending', position = DEFAULT, queued_at = $3, failures = 0, hastened = 0
WHERE webhook_id = $1 AND id = $2 AND status <> 'pending' RETURNING key
"""
_DROP = """
WITH dropped AS (DELETE FROM deliveries WHERE webhook_id = $1 AND queued_at < $2 RETURNING key, status)
SELECT DISTINCT key FROM dropped WHERE status = 'pending'
"""
_VIEW = """
SELECT id, webhook_id, position, type, subject, status, try_count, tries, next_try_at, queued_at
FROM deliveries WHERE webhook_id = $1
"""


class NewDelivery(NamedTuple):
    webhook_id: str
    id: str
    key: str
    type: str
    subject: str
    body: str


class Head(NamedTuple):
    """The first pending delivery of its key."""

    id: str
    key: str
    type: str
    body: str | None
    """None until it is due."""
    failures: int
    try_count: int
    queued_at: datetime
    next_try_at: datetime


async def add(tx: Transaction, new: Sequence[NewDelivery]) -> None:
    if new:
        await tx.execute(_ADD, *zip(*new, strict=True), now())
        await promote(tx, ((each.webhook_id, each.key) for each in new))
    for each in new:
        tx.notify(each.webhook_id)


async def add_ping(tx: Transaction, webhook_id: str, ping_id: str, body: str) -> None:
    """It goes ahead of whatever is due."""
    await add(tx, [NewDelivery(webhook_id, ping_id, ping_id, PING_TYPE, webhook_id, body)])
    await tx.execute(
        """UPDATE deliveries SET next_try_at = (
               SELECT min(next_try_at) - interval '1 ms' FROM deliveries
               WHERE webhook_id = $1 AND next_try_at IS NOT NULL)
           WHERE webhook_id = $1 AND id = $2 AND next_try_at IS NOT NULL""",
        webhook_id,
        ping_id,
    )


async def promote(tx: Transaction, keys: Iterable[tuple[str, str]]) -> None:
    """Make the first pending delivery of each webhook and key due, unless it has its time already."""
    at = now()
    await tx.executemany(_PROMOTE, [(*key, at) for key in dict.fromkeys(keys)])


async def heads(
    db: Queries, webhook_id: str, skipped: Collection[str], at: datetime, limit: int
) -> list[Head]:
    """Soonest first."""
    return [Head(*row) for row in await db.fetch(_NEXT, webhook_id, list(skipped), at, limit)]


def settle(
    tx: Transaction,
    webhook_id: str,
    head: Head,
    tried: DeliveryTry,
    status: DeliveryStatus,
    next_try_at: datetime | None,
) -> None:
    tx.defer(head.id, _SETTLE, webhook_id, head.id, head.try_count, status, next_try_at, [tried])
    if status is not DeliveryStatus.PENDING:
        tx.defer(head.id, _PROMOTE, webhook_id, head.key, now())
    tx.notify(key(webhook_id, head.id))


async def hasten(tx: Transaction, webhook_id: str) -> None:
    await tx.execute(_HASTEN, webhook_id, now())


async def start_afresh(tx: Transaction, webhook_id: str) -> None:
    await tx.execute(_START_AFRESH, webhook_id, now())


async def requeue(tx: Transaction, webhook_id: str, delivery_id: str) -> None:
    """To the back of its key. One that is pending stays where it is."""
    if order_key := await tx.fetchval(_REQUEUE, webhook_id, delivery_id, now()):
        await promote(tx, [(webhook_id, order_key)])
        tx.notify(webhook_id)


async def prune(tx: Transaction, webhook_id: str) -> None:
    if rows := await tx.fetch(_DROP, webhook_id, now() - KEPT):
        await promote(tx, ((webhook_id, row["key"]) for row in rows))
        tx.notify(webhook_id)


async def find(db: Queries, webhook_id: str, prefix: str) -> Delivery:
    rows = []
    if re.fullmatch("[0-9a-f]{1,32}", start := prefix.lower()):
        rows = await db.fetch(f"{_VIEW} AND id >= $2 AND id < $2 || 'g' LIMIT 2", webhook_id, start)
    if not rows:
        raise NotFound(
            f'webhook {webhook_id[:8]} has no delivery "{prefix[:64]}"',
            f"`crossdock webhook deliveries {webhook_id[:8]}` shows those of the last {KEPT.days} days.",
        )
    if len(rows) > 1:
        raise Invalid(f'the ids of several deliveries start with "{prefix}"', "Give more of the id.")
    return Delivery.read(dict(rows[0]))


async def event_of(db: Queries, webhook_id: str, prefix: str) -> tuple[WebhookFormat, str]:
    """With its webhook's format."""
    row = await db.fetchrow(
        """SELECT format, body FROM deliveries JOIN webhooks ON webhooks.id = webhook_id
        WHERE webhook_id = $1 AND deliveries.id = $2""",
        webhook_id,
        (await find(db, webhook_id, prefix)).id,
    )
    if row is None:
        raise NotFound(f'the delivery "{prefix}" has just left the log')
    return WebhookFormat(row["format"]), row["body"]


async def page_of(
    db: Queries, webhook_id: str, status: DeliveryStatus | None, cursor: int | None, limit: int
) -> list[Record]:
    query = f"""{_VIEW} AND status = coalesce($2, status) AND position > 0 AND position < $3
        ORDER BY position DESC LIMIT $4"""
    return await db.fetch(query, webhook_id, status, 2**63 - 1 if cursor is None else cursor, limit + 1)


def key(webhook_id: str, delivery_id: str) -> str:
    """Rung after each of the delivery's tries."""
    return f"{webhook_id}/{delivery_id}"
