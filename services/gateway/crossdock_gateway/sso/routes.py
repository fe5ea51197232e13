"""Signing in through the identity provider, and switching between teams."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from crossdock_chassis.database import OUTBOX_KEY, Database
from crossdock_chassis.dependencies import Db, provided
from crossdock_chassis.problems import Forbidden, NotFound, Refusal
from crossdock_gateway.audit.recording import TheAuditor
from crossdock_gateway.sign_in import browser, opening, store
from crossdock_gateway.sign_in.routes import Browser, Public
from crossdock_gateway.sso import accounts, claims, flows, grants, names
from crossdock_gateway.sso.following import Follower
from crossdock_gateway.team_secrets import TheVault
from crossdock_proto.base import Page
from crossdock_proto.routes import API
from crossdock_proto.single_sign_on import (
    Person,
    SignedOn,
    SignOnReturn,
    SignOnRules,
    SignOnStart,
    TeamChoice,
    TeamSwitch,
)

router = APIRouter(prefix=f"{API}/sso", tags=["sign-in"])

_GROUPS_TOLD = 10


@dataclass(frozen=True)
class SignOn:
    follower: Follower | None
    """None where no provider is set."""


async def _follower(
    request: Request, public: Public, sign_on: Annotated[SignOn, provided(SignOn)]
) -> Follower:
    browser.require_own_page(request.headers, public.url)
    if sign_on.follower is None:
        raise NotFound("this installation has no single sign-on", "Sign in with a token.")
    return sign_on.follower


TheFollower = Annotated[Follower, Depends(_follower)]


@router.post("/starts")
async def start_sign_on(follower: TheFollower, vault: TheVault, response: Response) -> SignOnStart:
    """Needs no Authorization, and stores nothing."""
    flow = flows.Flow()
    url = await follower.provider.authorization_url(flow.state, flow.nonce, flow.verifier)
    response.headers["Cache-Control"] = "no-store"
    return SignOnStart(url=url, flow=flows.seal(vault, flow))


@router.post("/returns")
async def finish_sign_on(
    body: SignOnReturn,
    follower: TheFollower,
    request: Request,
    response: Response,
    db: Db,
    vault: TheVault,
    public: Public,
    auditor: TheAuditor,
) -> SignedOn:
    """Needs no Authorization. Signs the browser in to the team that the person used last."""
    provider, told = follower.provider, {"with": "provider"}
    settings = provider.settings
    try:
        flow, rules = flows.read(vault, body.flow, body.state), await follower.rules()
        tokens = await provider.redeem(body.code, flow.verifier, body.iss)
        found = await provider.claims_of(tokens, nonce=flow.nonce)
        person = Person(issuer=provider.issuer, subject=found["sub"])
        wish = claims.name_in(found, settings.oidc_name_claim)
        told |= {"subject": person.subject} | ({"name": wish} if wish else {})
        groups = claims.groups_in(found, settings.oidc_groups_claim)
        if not grants.of(groups, rules.single_sign_on).roles:
            await _turn_away(db, follower, person, groups, rules)
            raise _in_no_team(wish or person.subject, groups, settings.oidc_groups_claim)
        async with db.transaction() as tx:
            user = await names.user_of(tx, person, wish, settings.oidc_name_claim, rules)
            account = await accounts.lock(tx, user)
            await accounts.confirm(tx, user, groups, settings)
            tx.notify(OUTBOX_KEY)  # The routers take back their tokens, if those were suspended.
            if tokens.refresh_token:
                await follower.keep(tx, user, tokens.refresh_token)
            if not (choices := (await accounts.follow(tx, user, rules)).choices()):
                raise _in_no_team(user, groups, settings.oidc_groups_claim)
            choice = next(
                (each for each in choices if account and each.team == account["last_team"]), choices[0]
            )
            token = await accounts.root_token(tx, user, choice)
            signed_in = await opening.sign_in(tx, token, request, response, public.url)
            await opening.record(tx, token, auditor.actor(request.scope, None, None, browser=True), told)
    except Refusal as refusal:
        await auditor.refused_sign_in(request.scope, told, refusal)
        raise
    return SignedOn(**dict(signed_in), team=choice.team, choices=choices)


async def _turn_away(
    db: Database, follower: Follower, person: Person, groups: list[str], rules: SignOnRules
) -> None:
    """One who had access loses it now. One who never had gets no account, and so takes no name."""
    async with db.transaction() as tx:
        query = 'SELECT "user" FROM accounts WHERE issuer = $1 AND subject = $2 FOR NO KEY UPDATE'
        if user := await tx.fetchval(query, person.issuer, person.subject):
            await accounts.confirm(tx, user, groups, follower.provider.settings)
            await accounts.follow(tx, user, rules)


def _in_no_team(name: str, groups: list[str], claim: str) -> Forbidden:
    more = f" and {len(groups) - _GROUPS_TOLD} more" * (len(groups) > _GROUPS_TOLD)
    has = (
        f"Your groups are {', '.join(group[:100] for group in groups[:_GROUPS_TOLD])}{more}."
        if groups
        else f"The identity provider names no groups for you, in the claim `{claim}`."
    )
    return Forbidden(
        f"you are known as {name}, but none of your groups belongs to a team",
        f"{has} Ask to be put in your team's group, or ask an operator to list one of yours "
        "under `single_sign_on` in the set-up file.",
    )


@router.get("/teams")
async def list_team_choices(signed_in: Browser, db: Db) -> Page[TeamChoice]:
    """Those that this browser may switch to. None if it signed in with a token or a link."""
    account = await accounts.behind_sign_in(db, signed_in.token_sha256)
    return Page(items=accounts.grants_in(account).choices() if account else [])


@router.post("/switches")
async def switch_team(
    body: TeamSwitch,
    signed_in: Browser,
    request: Request,
    response: Response,
    db: Db,
    public: Public,
    auditor: TheAuditor,
) -> SignedOn:
    """A new cookie and proof take the place of this browser's, and end when those would have."""
    async with db.transaction() as tx:
        if (account := await accounts.behind_sign_in(tx, signed_in.token_sha256)) is None:
            raise Forbidden(
                "this browser signed in with a token, which is for one team", "Use single sign-on."
            )
        choices = accounts.grants_in(await accounts.lock(tx, account["user"]) or account).choices()
        if (choice := next((each for each in choices if each.team == body.team), None)) is None:
            raise Forbidden(f'none of your groups belongs to team "{body.team}"')
        life = await store.take_over(tx, signed_in.cookie_sha256)
        token = await accounts.root_token(tx, account["user"], choice)
        switched = await opening.sign_in(tx, token, request, response, public.url, life)
        await opening.record(
            tx, token, auditor.actor(request.scope, None, None, browser=True), {"with": "switch"}
        )
    return SignedOn(**dict(switched), team=choice.team, choices=choices)
