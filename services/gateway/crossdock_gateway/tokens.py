"""Tokens: issued once, stored as hashes, revocable."""

import hashlib
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated, NamedTuple

from asyncpg import Record
from fastapi import APIRouter, Request

from crossdock_chassis import paging
from crossdock_chassis.database import OUTBOX_KEY, Database, Transaction
from crossdock_chassis.dependencies import Db, Operator, OtherServices, Peer, Viewer, provided
from crossdock_chassis.listings import Listing, Wait
from crossdock_chassis.problems import Conflict, Forbidden
from crossdock_chassis.service import Chassis
from crossdock_gateway import members, rights, sponsors
from crossdock_gateway.vault import Vault
from crossdock_proto import events
from crossdock_proto.base import Page, Slug, new_id, now
from crossdock_proto.identity import (
    DEFAULT_TEAM,
    Identity,
    IssuedToken,
    NewToken,
    Revocation,
    Role,
    Token,
    TokenHash,
)
from crossdock_proto.listings import Changes
from crossdock_proto.routes import API, INTERNAL

router = APIRouter(tags=["tokens"])

PRESENTED = "crossdock.token"
"""In the scope of a request for one of the gateway's own routes: the hash of the token behind it."""

_FIRST_OPERATOR = "admin"
_INSERT = """
INSERT INTO tokens
    (sha256, id, team, "user", cluster, operator, label, expires_at, sponsor, sponsor_team, sponsor_needs)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING RETURNING *
"""
_HASHES = "SELECT sha256 AS key, id AS stamp, * FROM live_tokens WHERE cluster IS NULL"


class Wanted(NamedTuple):
    id: str
    team: str
    user: str | None
    cluster: str | None
    operator: bool
    label: str
    expires_at: datetime | None


def hashed(token: str) -> str:
    """A token is 256 random bits, so a quick hash is enough."""
    return hashlib.sha256(token.encode()).hexdigest()


async def identify(db: Database, tokens: list[str]) -> list[Identity | None]:
    """None for one that is unknown, expired or revoked."""
    hashes = [hashed(token) for token in tokens]
    rows = await db.fetchmany(
        "SELECT * FROM live_tokens WHERE sha256 = $1", [(each,) for each in set(hashes)]
    )
    known = {row["sha256"]: identity_of(row) for row in rows}
    return [known.get(each) for each in hashes]


def identity_of(row: Record) -> Identity:
    if row["cluster"]:
        return Identity(kind="launcher", name=row["cluster"])
    return Identity(
        kind="user", name=row["user"], team=row["team"], role=row["role"], operator=row["operator"]
    )


async def install_operator(db: Database, token: str) -> None:
    """Let in the token from the gateway's settings. Once revoked, it stays so."""
    async with db.transaction() as tx:
        first = Wanted(new_id(), DEFAULT_TEAM, _FIRST_OPERATOR, None, True, "from the settings", None)
        if await tx.fetchrow(_INSERT, hashed(token), *first, *sponsors.Sponsor()):
            with suppress(Conflict):  # The name has gone to a person of single sign-on.
                await members.admit(tx, DEFAULT_TEAM, _FIRST_OPERATOR, Role.ADMIN)


async def issue(tx: Transaction, wanted: Wanted, token: str, maker_sha256: str) -> Record | None:
    """None if it exists."""
    sponsor = await sponsors.for_token(tx, maker_sha256, wanted.team, wanted.user, wanted.operator)
    if row := await tx.fetchrow(_INSERT, hashed(token), *wanted, *sponsor):
        tx.emit(events.TOKEN_CREATED, Token.read(dict(row)), subject=wanted.id, team=wanted.team)
    return row


async def revoke(tx: Transaction, token_id: str) -> Token:
    query = "UPDATE tokens SET revoked_at = coalesce(revoked_at, now()) WHERE id = $1 RETURNING *"
    [row] = await tx.fetch(query, token_id)
    token = Token.read(dict(row))
    tx.emit(events.TOKEN_REVOKED, token, subject=token_id, team=token.team)
    return token


@router.post(f"{API}/tokens", status_code=201)
async def create_token(
    body: NewToken,
    caller: Viewer,
    request: Request,
    db: Db,
    peers: OtherServices,
    vault: Annotated[Vault, provided(Vault)],
) -> IssuedToken:
    rights.check_new_token(caller, body)
    team = rights.team_in_view(caller, body.team)
    user = None if body.cluster else body.user or caller.name
    if body.cluster:
        await peers.call("scheduler", "GET", f"{INTERNAL}/clusters/{body.cluster}")
    elif team != caller.team:
        await members.require_team(peers, team)
    token = vault.token(body.id, f"{caller.team}/{caller.name}/{caller.operator}/{body.model_dump_json()}")
    expires_at = None if body.expires_in is None else now() + timedelta(seconds=body.expires_in)
    async with db.transaction() as tx:
        wanted = Wanted(body.id, team, user, body.cluster, body.operator, body.label, expires_at)
        if row := await issue(tx, wanted, token, request.scope.get(PRESENTED, "")):
            if user:
                await members.admit(tx, team, user, body.role)
        else:
            recent = "SELECT * FROM tokens WHERE sha256 = $1 AND created_at > now() - interval '10 minutes'"
            row = await tx.fetchrow(recent, hashed(token))
    if row is None:
        raise Conflict(f"token {body.id} exists, and cannot be shown again")
    return IssuedToken.read({**row, "token": token})


@router.get(f"{API}/tokens")
async def list_tokens(
    caller: Viewer, db: Db, team: Slug | None = None, limit: paging.Limit = 100, cursor: paging.Cursor = None
) -> Page[Token]:
    """An admin sees the team's tokens; anyone else, their own."""
    rows = await db.fetch(
        """SELECT * FROM tokens
        WHERE team = $1 AND ($2::text IS NULL OR "user" = $2) AND ($3::bigint IS NULL OR position < $3)
        ORDER BY position DESC LIMIT $4""",
        rights.team_in_view(caller, team),
        None if caller.role == Role.ADMIN else caller.name,
        cursor,
        limit + 1,
    )
    return paging.page(rows, limit, lambda row: Token.read(dict(row)))


@router.post(f"{API}/tokens/{{token_id}}/revoke")
async def revoke_token(token_id: str, caller: Viewer, db: Db, team: Slug | None = None) -> Token:
    rights.require_person(caller)
    team = rights.team_in_view(caller, team)
    token_id = await paging.resolve_id(db, "tokens", "token", team, token_id)
    async with db.transaction() as tx:
        token = await revoke(tx, token_id)
        if not rights.may_revoke(caller, token):
            raise Forbidden(f"token {token_id} is not yours to revoke")
    return token


@router.post(f"{API}/clusters/{{name}}/tokens/revoke")
async def revoke_cluster_tokens(name: Slug, body: Revocation, _: Operator, db: Db) -> Page[Token]:
    """Shuts a cluster's launchers out, whichever operator let them in. Answers with the tokens that it revoked."""
    async with db.transaction() as tx:
        rows = await tx.fetch(
            """UPDATE tokens SET revoked_at = now()
            WHERE cluster = $1 AND revoked_at IS NULL AND id IS DISTINCT FROM $2 RETURNING *""",
            name,
            body.keep,
        )
        revoked = [Token.read(dict(row)) for row in rows]
        for token in revoked:
            tx.emit(events.TOKEN_REVOKED, token, subject=token.id, team=token.team)
    return Page(items=revoked, next_cursor=None)


class Hashes(Listing):
    def __init__(self, chassis: Chassis) -> None:
        # Each change of a token or a member commits with an event.
        super().__init__(chassis, _HASHES, lambda row: TokenHash.read(dict(row)), OUTBOX_KEY)


@router.get(f"{INTERNAL}/listings/tokens")
async def follow_tokens(
    _: Peer, hashes: Annotated[Hashes, provided(Hashes)], after: str = "", wait: Wait = 0
) -> Changes:
    """Of `TokenHash`, by hash."""
    return await hashes.changes(after, wait)
