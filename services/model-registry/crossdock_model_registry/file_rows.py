"""SQL for stored files and for uploads."""

from collections.abc import Sequence
from dataclasses import dataclass

from crossdock_chassis.database import Queries
from crossdock_proto.base import File


@dataclass(frozen=True)
class Copy:
    """A file's bytes in one store."""

    team: str
    digest: str
    place: str
    key: str
    size: int


@dataclass(frozen=True)
class OpenUpload(Copy):
    id: str
    part_size: int
    handle: str


_COPY = "team, digest, place, key, size"
_UPLOAD = f"{_COPY}, id, part_size, handle"


async def want_copies(db: Queries, team: str, place: str, digests: Sequence[str]) -> list[Copy]:
    """The sound copies in the place. Rows are locked in one order, since two pushes may share files."""
    rows = await db.fetch(
        f"""UPDATE files SET wanted_at = now() WHERE team = $1 AND place = $2 AND digest IN (
                SELECT digest FROM files WHERE team = $1 AND place = $2 AND digest = ANY($3)
                ORDER BY digest FOR UPDATE)
            RETURNING {_COPY}, damaged""",
        team,
        place,
        digests,
    )
    return [Copy(*row[:-1]) for row in rows if not row["damaged"]]


async def copies(db: Queries, team: str, digest: str, preferred: str) -> list[Copy]:
    """The best first. A damaged one comes last, and still comes: the operator may have restored it."""
    query = f"SELECT {_COPY} FROM files WHERE team = $1 AND digest = $2 ORDER BY damaged, place <> $3, place"
    return [Copy(**row) for row in await db.fetch(query, team, digest, preferred)]


async def stored_sizes(db: Queries, team: str, place: str, files: Sequence[File]) -> dict[str, int]:
    """They cannot be collected before the transaction ends."""
    query = """SELECT digest, size FROM files WHERE team = $1 AND place = $2 AND digest = ANY($3) AND NOT damaged
               ORDER BY digest FOR SHARE"""
    return {row[0]: row[1] for row in await db.fetch(query, team, place, [file.digest for file in files])}


async def sizes_anywhere(db: Queries, team: str, digests: Sequence[str]) -> dict[str, int]:
    """As `stored_sizes`, in any of the team's places."""
    query = """SELECT digest, size FROM files WHERE team = $1 AND digest = ANY($2) AND NOT damaged
               ORDER BY digest, place FOR SHARE"""
    return {row[0]: row[1] for row in await db.fetch(query, team, digests)}


async def has_sound_copy(db: Queries, team: str, digest: str) -> bool:
    query = "SELECT 1 FROM files WHERE team = $1 AND digest = $2 AND NOT damaged"
    return bool(await db.fetchval(query, team, digest))


async def add_copy(db: Queries, copy: Copy) -> str | None:
    """Returns the key of the bytes that it replaces, if they lie elsewhere.

    The file starts out loose, since whoever held it may have ended while it was on its way.
    """
    old: str | None = await db.fetchval(
        f"""WITH old AS (SELECT key FROM files WHERE team = $1 AND digest = $2 AND place = $3),
                loose AS (INSERT INTO loose_files (team, digest, place) VALUES ($1, $2, $3))
            INSERT INTO files ({_COPY}) VALUES ($1, $2, $3, $4, $5)
            ON CONFLICT (team, digest, place) DO UPDATE SET key = $4, damaged = false, wanted_at = now()
            RETURNING (SELECT key FROM old WHERE key <> $4)""",
        *(copy.team, copy.digest, copy.place, copy.key, copy.size),
    )
    return old


async def set_damaged(db: Queries, copy: Copy, damaged: bool) -> None:
    query = "UPDATE files SET damaged = $5 WHERE team = $1 AND digest = $2 AND place = $3 AND key = $4"
    await db.execute(query, copy.team, copy.digest, copy.place, copy.key, damaged)


async def add_upload(db: Queries, upload: OpenUpload) -> bool:
    """False if the file has an upload already."""
    query = f"INSERT INTO uploads ({_UPLOAD}) VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING"
    return bool(await db.fetchval(f"{query} RETURNING id", *vars(upload).values()))


async def touch_upload_of(db: Queries, team: str, place: str, file: File) -> OpenUpload | None:
    return await _touch(db, "place = $2 AND digest = $3 AND size = $4", team, place, file.digest, file.size)


async def touch_upload(db: Queries, team: str, upload_id: str) -> OpenUpload | None:
    return await _touch(db, "id = $2", team, upload_id)


async def _touch(db: Queries, condition: str, team: str, *values: object) -> OpenUpload | None:
    query = f"UPDATE uploads SET touched_at = now() WHERE team = $1 AND NOT abandoned AND {condition}"
    row = await db.fetchrow(f"{query} RETURNING {_UPLOAD}", team, *values)
    return None if row is None else OpenUpload(**row)


# An upload is either finished or abandoned: whichever of these statements comes first owns its bytes.


async def finish_upload(db: Queries, upload_id: str) -> bool:
    return bool(
        await db.fetchval("DELETE FROM uploads WHERE id = $1 AND NOT abandoned RETURNING id", upload_id)
    )


async def abandon_upload(db: Queries, upload_id: str) -> bool:
    return bool(
        await db.fetchval("UPDATE uploads SET abandoned = true WHERE id = $1 RETURNING id", upload_id)
    )


async def abandon_idle_uploads(db: Queries, seconds: float) -> list[OpenUpload]:
    """With those abandoned before, whose bytes are still to be removed."""
    query = f"""UPDATE uploads SET abandoned = true
                WHERE abandoned OR touched_at < now() - make_interval(secs => $1) RETURNING {_UPLOAD}"""
    return [OpenUpload(**row) for row in await db.fetch(query, seconds)]


async def forget_upload(db: Queries, upload_id: str) -> None:
    await db.execute("DELETE FROM uploads WHERE id = $1", upload_id)
