"""The audit log's rows."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

from crossdock_chassis.database import Database, Queries
from crossdock_gateway.audit.actions import Change
from crossdock_proto.audit import Outcome, Via
from crossdock_proto.identity import Identity

_PRUNE_PERIOD = 3600
_PRUNED_AT_ONCE = 10_000

_ADD = """
INSERT INTO audit (team, "user", operator, token_id, task_id, attempt_id, cluster, via, address,
    action, record, details, outcome, status)
VALUES ($1, $2, $3, (SELECT id FROM tokens WHERE sha256 = $4), $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
RETURNING position
"""
_SETTLE = (
    "UPDATE audit SET team = $2, record = $3, details = $4, outcome = $5, status = $6 WHERE position = $1"
)
_PRUNE = """
WITH gone AS (
    DELETE FROM audit WHERE position IN (SELECT position FROM audit WHERE at < now() - $1::interval LIMIT $2)
    RETURNING true)
SELECT count(*) FROM gone
"""


@dataclass(frozen=True)
class Actor:
    via: Via
    address: str | None = None
    identity: Identity | None = None
    token_sha256: str | None = None


@dataclass(frozen=True)
class Entry:
    actor: Actor
    team: str | None
    change: Change
    outcome: Outcome = "done"
    status: int | None = None


async def add(db: Queries, entries: list[Entry]) -> list[int]:
    """Their numbers."""
    return [row["position"] for row in await db.fetchmany(_ADD, [_row(entry) for entry in entries])]


def _row(entry: Entry) -> tuple[object, ...]:
    actor, change = entry.actor, entry.change
    who = actor.identity or Identity(kind="user", name="")
    user, cluster = (None, who.name) if who.kind == "launcher" else (who.name or None, None)
    return (
        *(entry.team, user, who.operator, actor.token_sha256, who.task_id, who.attempt_id, cluster),
        *(
            actor.via,
            actor.address,
            change.action,
            change.record,
            change.details,
            entry.outcome,
            entry.status,
        ),
    )


async def settle(db: Queries, entries: list[tuple[int, Entry]]) -> list[None]:
    rows = [
        (number, entry.team, entry.change.record, entry.change.details, entry.outcome, entry.status)
        for number, entry in entries
    ]
    await db.executemany(_SETTLE, rows)
    return [None] * len(rows)


async def prune(db: Database, retention: timedelta) -> None:
    while True:
        if await db.fetchval(_PRUNE, retention, _PRUNED_AT_ONCE) < _PRUNED_AT_ONCE:
            await asyncio.sleep(min(_PRUNE_PERIOD, retention.total_seconds()))
