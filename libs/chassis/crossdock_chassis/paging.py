"""Lists in pages, newest first, and records found by a prefix of their id."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated, TypeVar

from asyncpg import Record
from fastapi import Query
from pydantic import Field, WithJsonSchema

from crossdock_chassis.database import Queries
from crossdock_chassis.problems import Invalid, NotFound
from crossdock_proto.base import Page

T = TypeVar("T")

Limit = Annotated[int, Query(ge=1, le=500)]
Position = Annotated[int, Field(ge=0, lt=2**63), WithJsonSchema({"type": "string"})]
"""The contract calls it text, as `next_cursor` is, so that a client hands it back unread."""
Cursor = Annotated[Position | None, Query(description="The `next_cursor` of the page before.")]


def page(rows: Sequence[Record], limit: int, read: Callable[[Record], T]) -> Page[T]:
    """From `WHERE position < cursor ORDER BY position DESC LIMIT limit + 1`, on an identity column `position`."""
    more = len(rows) > limit
    cursor = str(rows[limit - 1]["position"]) if more else None
    return Page(items=[read(row) for row in rows[:limit]], next_cursor=cursor)


async def resolve_id(db: Queries, table: str, noun: str, team: str, prefix: str) -> str:
    """The id of the team's one row in `table` that starts with `prefix`. Declare the id `COLLATE "C"`."""
    ids = []
    if re.fullmatch("[0-9a-f]{1,32}", start := prefix.lower()):
        query = f"SELECT id FROM {table} WHERE team = $1 AND id >= $2 AND id < $2 || 'g' LIMIT 2"
        ids = [row["id"] for row in await db.fetch(query, team, start)]
    if not ids:
        raise NotFound(
            f'team "{team}" has no {noun} "{prefix[:64]}"', f"`crossdock {noun} list` shows the ids."
        )
    if len(ids) > 1:
        raise Invalid(f'the ids of several {noun}s start with "{prefix}"', "Give more of the id.")
    return str(ids[0])
