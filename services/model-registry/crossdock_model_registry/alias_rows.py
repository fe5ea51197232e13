"""SQL for aliases and their history."""

from crossdock_chassis import paging
from crossdock_chassis.database import Queries
from crossdock_proto.aliases import AliasMove, Reference
from crossdock_proto.base import Page

_ONE = "team = $1 AND name = $2 AND alias = $3"


async def lock(db: Queries, team: str, name: str) -> None:
    """All the aliases of a name, until the transaction ends. Take it before any model's lock."""
    await db.execute("SELECT pg_advisory_xact_lock(hashtext('alias'), hashtext($1))", f"{team}/{name}")


async def last_move(db: Queries, team: str, alias: Reference) -> AliasMove | None:
    query = f"SELECT move FROM alias_moves WHERE {_ONE} ORDER BY revision DESC LIMIT 1"
    move = await db.fetchval(query, team, *alias)
    return None if move is None else AliasMove.read(move)


async def find_move(db: Queries, team: str, move_id: str) -> AliasMove | None:
    move = await db.fetchval("SELECT move FROM alias_moves WHERE team = $1 AND id = $2", team, move_id)
    return None if move is None else AliasMove.read(move)


async def count(db: Queries, team: str, name: str) -> int:
    return int(await db.fetchval("SELECT count(*) FROM aliases WHERE team = $1 AND name = $2", team, name))


async def apply(db: Queries, move: AliasMove) -> None:
    position = await db.fetchval("INSERT INTO alias_moves (move) VALUES ($1) RETURNING position", move)
    key = (move.team, move.name, move.alias)
    if move.model_id is None:
        await db.execute(f"DELETE FROM aliases WHERE {_ONE}", *key)
    else:
        await db.execute(
            """INSERT INTO aliases (team, name, alias, model_id, last_move) VALUES ($1, $2, $3, $4, $5)
               ON CONFLICT (team, name, alias) DO UPDATE SET model_id = $4, last_move = $5""",
            *(*key, move.model_id, position),
        )


async def page(db: Queries, team: str, name: str | None, cursor: int | None, limit: int) -> Page[AliasMove]:
    rows = await db.fetch(
        """SELECT aliases.position, move FROM aliases JOIN alias_moves ON alias_moves.position = last_move
           WHERE aliases.team = $1 AND ($2::text IS NULL OR aliases.name = $2)
               AND ($3::bigint IS NULL OR aliases.position < $3)
           ORDER BY aliases.position DESC LIMIT $4 + 1""",
        *(team, name, cursor, limit),
    )
    return paging.page(rows, limit, lambda row: AliasMove.read(row["move"]))


async def history(
    db: Queries, team: str, alias: Reference, cursor: int | None, limit: int
) -> Page[AliasMove]:
    rows = await db.fetch(
        f"""SELECT revision AS position, move FROM alias_moves
            WHERE {_ONE} AND ($4::bigint IS NULL OR revision < $4) ORDER BY revision DESC LIMIT $5 + 1""",
        *(team, *alias, cursor, limit),
    )
    return paging.page(rows, limit, lambda row: AliasMove.read(row["move"]))
