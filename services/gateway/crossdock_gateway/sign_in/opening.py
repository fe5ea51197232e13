"""The last step of every way of signing in."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

from fastapi import Request, Response

from crossdock_chassis.database import Transaction
from crossdock_chassis.problems import Unauthenticated
from crossdock_gateway import tokens
from crossdock_gateway.audit import store as audit
from crossdock_gateway.audit.actions import Change
from crossdock_gateway.sign_in import browser, store
from crossdock_proto.base import now
from crossdock_proto.browsers import SignIn


async def sign_in(
    tx: Transaction,
    token: store.Basis,
    request: Request,
    response: Response,
    public_url: str,
    life: timedelta = store.LIFE,
) -> SignIn:
    """Ends the sign-in whose cookie this one overwrites."""
    name = browser.cookie_name(request.headers, public_url)
    replaced = [value for each, value in browser.cookies_in(request.headers) if each == name]
    await store.end(tx, [tokens.hashed(value) for value in replaced])
    cookie, proof, expires_at = await store.add(tx, token, life)
    seconds = round((expires_at - now()).total_seconds())
    response.headers["Set-Cookie"] = browser.set_cookie(name, cookie, seconds)
    response.headers["Cache-Control"] = "no-store"
    return SignIn(proof=proof, expires_at=expires_at)


async def record(
    tx: Transaction, token: store.Basis, stranger: audit.Actor, details: Mapping[str, str]
) -> None:
    """The entry commits with the sign-in."""
    if (row := await tx.fetchrow("SELECT * FROM live_tokens WHERE id = $1", token.id)) is None:
        raise Unauthenticated("the token has just been revoked")
    actor = replace(stranger, identity=tokens.identity_of(row), token_sha256=row["sha256"])
    await audit.add(
        tx, [audit.Entry(actor, row["team"], Change("sign-in.create", None, details), "done", 200)]
    )
