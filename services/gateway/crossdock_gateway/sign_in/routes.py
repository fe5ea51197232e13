"""Signing in and out, links and tickets."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from crossdock_chassis.dependencies import Anyone, Db, provided
from crossdock_chassis.problems import Forbidden, Unauthenticated
from crossdock_gateway import tokens
from crossdock_gateway.admitting import SIGNED_IN, SignedIn
from crossdock_gateway.audit.recording import TheAuditor
from crossdock_gateway.public import PublicAddress
from crossdock_gateway.sign_in import browser, opening, store, tickets
from crossdock_gateway.vault import Vault
from crossdock_proto.browsers import NewSignIn, NewTicket, SignIn, SignInLink, Ticket
from crossdock_proto.identity import TOKEN_PREFIX
from crossdock_proto.routes import API

router = APIRouter(prefix=API, tags=["sign-in"])

Public = Annotated[PublicAddress, provided(PublicAddress)]

_NEW_LINK = "Run `crossdock ui` for a new link."


async def _signed_in(request: Request, _: Anyone) -> SignedIn:
    if not isinstance(signed_in := request.scope.get(SIGNED_IN), SignedIn):
        raise Forbidden("this is for a signed-in browser, and the request has a token")
    return signed_in


Browser = Annotated[SignedIn, Depends(_signed_in)]


@router.post("/sign-in-links", status_code=201)
async def create_sign_in_link(_: Anyone, request: Request, db: Db, public: Public) -> SignInLink:
    """For a member's token. The link works once, within 15 minutes."""
    if SIGNED_IN in request.scope:
        raise Forbidden("a sign-in cannot renew itself", _NEW_LINK)
    if (token := await store.members_token(db, request.scope[tokens.PRESENTED])) is None:
        raise Forbidden("only a member's token signs a browser in, and this is a task's or a launcher's")
    link, expires_at = await store.add_link(db, token)
    return SignInLink(url=f"{public.url.rstrip('/')}/sign-in#link={link}", expires_at=expires_at)


@router.post("/sign-in")
async def sign_in(
    body: NewSignIn, request: Request, response: Response, db: Db, public: Public, auditor: TheAuditor
) -> SignIn:
    """Needs no Authorization. Sets a cookie that holds for 14 days, and no longer than the token."""
    browser.require_own_page(request.headers, public.url)
    told = {"with": "link" if body.token is None else "token"}
    async with db.transaction() as tx:
        if body.token is not None:
            token = await store.members_token(tx, tokens.hashed(body.token))
        else:
            token = await store.spend_link(tx, body.link or "")
        if token is not None:
            await opening.record(tx, token, auditor.actor(request.scope, None, None, browser=True), told)
            return await opening.sign_in(tx, token, request, response, public.url)
    await auditor.refused_sign_in(request.scope, told, refusal := _refusal(body.token))
    raise refusal


def _refusal(token: str | None) -> Unauthenticated:
    if token is None:
        return Unauthenticated("this link has been used, or is too old", _NEW_LINK)
    remedy = "Ask a team admin to run `crossdock token create`."
    if token.startswith(TOKEN_PREFIX):
        return Unauthenticated("the token is unknown, expired or revoked, or is not a member's", remedy)
    return Unauthenticated(f"that is not a member's token, which starts with {TOKEN_PREFIX}", remedy)


@router.delete("/sign-in", status_code=204)
async def sign_out(signed_in: Browser, response: Response, db: Db) -> None:
    """Ends this browser's sign-in and its tickets. The token stays."""
    await store.end(db, [signed_in.cookie_sha256])
    response.headers["Set-Cookie"] = browser.set_cookie(signed_in.cookie_name, "", 0)


@router.post("/sign-in/tickets", status_code=201)
async def create_ticket(
    body: NewTicket, signed_in: Browser, vault: Annotated[Vault, provided(Vault)]
) -> Ticket:
    """For a download or a video, which cannot send the proof. It holds for 10 minutes, in this browser only."""
    return tickets.issue(vault, signed_in.proof_sha256, body)
