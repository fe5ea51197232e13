"""SQL for the client's models."""

from collections.abc import Sequence

from asyncpg import Record

from crossdock_chassis.database import Queries
from crossdock_clearml_bridge import model_cards
from crossdock_clearml_bridge.model_cards import Card, Known


def _known(row: Record) -> Known:
    return Known(row["id"], row["team"], Card.read(row["stated"]), tuple(row["versions"]), row["revision"])


async def by_ids(db: Queries, team: str, ids: Sequence[str]) -> dict[str, Known]:
    """Under the id of each of their versions too."""
    query = "SELECT * FROM models WHERE team = $1 AND (id = ANY($2) OR versions && $2)"
    found = map(_known, await db.fetch(query, team, ids)) if ids else ()
    return {each: known for known in found for each in (known.id, *known.versions)}


async def ids_at(db: Queries, team: str, uris: Sequence[str]) -> list[str]:
    query = "SELECT id FROM models WHERE team = $1 AND stated ->> 'uri' = ANY($2)"
    return [row["id"] for row in await db.fetch(query, team, uris)]


async def without_files(db: Queries, team: str, task_id: str | None, after: str, limit: int) -> list[Known]:
    query = """SELECT * FROM models
               WHERE team = $1 AND versions = '{}' AND ($2::text IS NULL OR stated ->> 'task_id' = $2) AND id > $3
               ORDER BY id LIMIT $4"""
    return [_known(row) for row in await db.fetch(query, team, task_id, after, limit)]


async def save(db: Queries, known: Known) -> bool:
    """False if another request has changed it since it was read."""
    query = """INSERT INTO models VALUES ($1, $2, $3 + 1, $4, $5)
               ON CONFLICT (team, id) DO UPDATE SET revision = $3 + 1, stated = $4, versions = $5
               WHERE models.revision = $3 RETURNING true"""
    values = known.team, known.id, known.revision, model_cards.to_keep(known), known.versions
    return bool(await db.fetchval(query, *values))


async def delete(db: Queries, known: Known) -> None:
    await db.execute(
        """WITH unlinked AS (DELETE FROM model_links WHERE team = $1 AND model_id = $2)
           DELETE FROM models WHERE team = $1 AND id = $2""",
        *(known.team, known.id),
    )
