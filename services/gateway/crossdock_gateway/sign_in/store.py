"""Links and sign-ins, stored as hashes."""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

from crossdock_chassis.database import Database, Queries
from crossdock_chassis.problems import Unauthenticated
from crossdock_gateway import tokens
from crossdock_proto.identity import Identity

LINK_LIFE = timedelta(minutes=15)
LIFE = timedelta(days=14)
MOST_PER_TOKEN = 100
"""Links, and again sign-ins. One more ends the oldest."""

_MEMBERS_TOKEN = "SELECT id, expires_at FROM live_tokens WHERE sha256 = $1 AND cluster IS NULL"
_SPEND_LINK = """
DELETE FROM sign_in_links AS link USING live_tokens AS token
WHERE link.sha256 = $1 AND token.id = link.token_id AND link.expires_at > now() RETURNING token.id, token.expires_at
"""
_ADD_LINK = "INSERT INTO sign_in_links VALUES ($1, $2, now() + $4) RETURNING least(expires_at, $3)"
_ADD = "INSERT INTO sign_ins VALUES ($1, $2, $3, now() + $5) RETURNING least(expires_at, $4)"
"""A row's own end is not cut to its token's, which `live_tokens` sees to, so it also gives the row's age."""
_PRUNE = """
DELETE FROM {table} WHERE expires_at < now() OR {key} IN (
    SELECT {key} FROM {table} WHERE token_id = $1 ORDER BY expires_at DESC OFFSET $2)
"""
_HOLDERS = """
SELECT proof_sha256, cookie_sha256, token.*
FROM sign_ins JOIN live_tokens AS token ON token.id = token_id
WHERE proof_sha256 = ANY($1) AND sign_ins.expires_at > now()
"""


@dataclass(frozen=True)
class Basis:
    """The token from which a link or a sign-in descends."""

    id: str
    expires_at: datetime | None


@dataclass(frozen=True)
class Holder:
    identity: Identity
    token_sha256: str
    cookie_sha256: str


async def members_token(db: Queries, sha256: str) -> Basis | None:
    row = await db.fetchrow(_MEMBERS_TOKEN, sha256)
    return Basis(*row) if row else None


async def spend_link(db: Queries, link: str) -> Basis | None:
    row = await db.fetchrow(_SPEND_LINK, tokens.hashed(link))
    return Basis(*row) if row else None


async def add_link(db: Queries, token: Basis) -> tuple[str, datetime]:
    link = secrets.token_urlsafe(32)
    await db.execute(_PRUNE.format(table="sign_in_links", key="sha256"), token.id, MOST_PER_TOKEN - 1)
    return link, await db.fetchval(_ADD_LINK, tokens.hashed(link), token.id, token.expires_at, LINK_LIFE)


async def add(db: Queries, token: Basis, life: timedelta) -> tuple[str, str, datetime]:
    """The cookie, the proof, and when they end."""
    cookie, proof = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
    await db.execute(_PRUNE.format(table="sign_ins", key="proof_sha256"), token.id, MOST_PER_TOKEN - 1)
    hashes = tokens.hashed(proof), tokens.hashed(cookie)
    return cookie, proof, await db.fetchval(_ADD, *hashes, token.id, token.expires_at, life)


async def end(db: Queries, cookie_hashes: list[str]) -> None:
    await db.execute("DELETE FROM sign_ins WHERE cookie_sha256 = ANY($1)", cookie_hashes)


async def take_over(db: Queries, cookie_sha256: str) -> timedelta:
    """Ends a sign-in, and returns the time that it had left."""
    query = "DELETE FROM sign_ins WHERE cookie_sha256 = $1 RETURNING expires_at - now()"
    left: timedelta | None = await db.fetchval(query, cookie_sha256)
    if left is None:
        raise Unauthenticated("this browser's sign-in has just ended")
    return left


async def holders(db: Database, proof_hashes: list[str]) -> list[Holder | None]:
    """None for a sign-in that has ended, or whose token has."""
    known = {
        row["proof_sha256"]: Holder(tokens.identity_of(row), row["sha256"], row["cookie_sha256"])
        for row in await db.fetch(_HOLDERS, proof_hashes)
    }
    return [known.get(each) for each in proof_hashes]
