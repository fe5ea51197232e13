"""People of the identity provider: keeps their memberships and tokens to what their groups give.

Each change locks the account's row first, and whoever makes a token in its name shares that lock.
"""

import secrets
from datetime import timedelta

from asyncpg import Record

from crossdock_chassis.database import OUTBOX_KEY, Queries, Transaction
from crossdock_gateway import members, tokens
from crossdock_gateway.audit import store as audit
from crossdock_gateway.audit.actions import Change
from crossdock_gateway.sign_in.store import Basis
from crossdock_gateway.sso import grants
from crossdock_gateway.sso.grants import Grants
from crossdock_gateway.sso.settings import SignOnSettings
from crossdock_proto import events
from crossdock_proto.base import new_id
from crossdock_proto.identity import Role, Token
from crossdock_proto.single_sign_on import Person, SignOnRules, TeamChoice

_ROOT = """
SELECT id FROM tokens
WHERE sponsor = $1 AND revoked_at IS NULL AND signs_in AND team = $2 AND operator = $3
"""
_ADD_ROOT = """
INSERT INTO tokens (id, sha256, "user", team, operator, label, sponsor, sponsor_team, sponsor_needs, signs_in)
VALUES ($1, $2, $3, $4, $5, 'browsers, by single sign-on', $3, $4, $6, true) RETURNING *
"""


async def lock(tx: Transaction, user: str) -> Record | None:
    return await tx.fetchrow('SELECT * FROM accounts WHERE "user" = $1 FOR NO KEY UPDATE', user)


def grants_in(account: Record) -> Grants:
    return Grants({team: Role(role) for team, role in account["roles"].items()}, account["operator"])


async def behind_sign_in(db: Queries, token_sha256: str) -> Record | None:
    """None unless the sign-in came straight from the provider: a token for one team must not open the others."""
    return await db.fetchrow(
        """SELECT accounts.* FROM live_tokens AS token JOIN accounts ON accounts."user" = token.sponsor
        WHERE sha256 = $1 AND signs_in""",
        token_sha256,
    )


async def confirm(tx: Transaction, user: str, groups: list[str], settings: SignOnSettings) -> None:
    """The provider has just vouched for them. Call `follow` next."""
    await tx.execute(
        'UPDATE accounts SET groups = $2, ask_at = now() + $3, good_until = now() + $4 WHERE "user" = $1',
        *(user, groups, timedelta(seconds=settings.oidc_recheck), timedelta(seconds=settings.oidc_grace)),
    )


async def suspend(tx: Transaction, user: str) -> None:
    """Their tokens stop working until they next sign in."""
    await tx.execute(
        'UPDATE accounts SET good_until = now(), sealed_refresh_token = NULL WHERE "user" = $1', user
    )
    tx.notify(OUTBOX_KEY)  # The routers' list of tokens wakes by it.
    if account := await lock(tx, user):
        for team in account["roles"]:
            await _note(tx, team, Change("member.suspend", user))


async def close(tx: Transaction, user: str) -> None:
    """Takes away all that the name had from its person. The name stays taken."""
    if account := await lock(tx, user):
        await _grant(tx, account, Grants({}, False))
        await tx.execute(
            """UPDATE accounts SET subject = NULL, groups = '{}', sealed_refresh_token = NULL, good_until = now()
            WHERE "user" = $1""",
            user,
        )


async def follow(tx: Transaction, user: str, rules: SignOnRules) -> Grants:
    """Brings the account into line with its groups, unless it follows a later set-up already."""
    account = await lock(tx, user)
    assert account is not None, "accounts are never deleted"
    if account["revision"] > rules.revision:
        return grants_in(account)
    holder = rules.single_sign_on.users.get(user)
    displaced = holder and holder != Person.model_construct(
        issuer=account["issuer"], subject=account["subject"]
    )
    given = grants.of(() if displaced else account["groups"], rules.single_sign_on)
    if given != grants_in(account):
        await _grant(tx, account, given)
    await tx.execute('UPDATE accounts SET revision = $2 WHERE "user" = $1', user, rules.revision)
    return given


async def _grant(tx: Transaction, account: Record, given: Grants) -> None:
    user, before = account["user"], grants_in(account)
    await tx.execute(
        'UPDATE accounts SET roles = $2, operator = $3 WHERE "user" = $1', user, given.roles, given.operator
    )
    for token in await tx.fetch("SELECT * FROM tokens WHERE sponsor = $1 AND revoked_at IS NULL", user):
        if not given.meet(token["sponsor_team"], token["sponsor_needs"]):
            await tokens.revoke(tx, token["id"])
            whose = {"user": token["user"], "sponsor": user}
            await _note(tx, token["team"], Change("token.revoke", token["id"], whose))
    for team in before.roles.keys() - given.roles.keys():
        await members.remove(tx, team, user)
        await _note(tx, team, Change("member.delete", user))
    for team, role in given.roles.items() - before.roles.items():
        await members.admit(tx, team, user, role, from_groups=True)
        await _note(tx, team, Change("member.set", user, {"role": role}))
    if given.operator != before.operator:
        await _note(tx, None, Change("operator.set" if given.operator else "operator.delete", user))


async def root_token(tx: Transaction, user: str, choice: TeamChoice) -> Basis:
    """The token behind all their sign-ins to the team. The caller has locked the account."""
    await tx.execute('UPDATE accounts SET last_team = $2 WHERE "user" = $1', user, choice.team)
    if token_id := await tx.fetchval(_ROOT, user, choice.team, choice.operator):
        return Basis(token_id, None)
    need = "operator" if choice.operator else "viewer"
    [row] = await tx.fetch(
        _ADD_ROOT, new_id(), secrets.token_hex(32), user, choice.team, choice.operator, need
    )
    tx.emit(events.TOKEN_CREATED, Token.read(dict(row)), subject=row["id"], team=choice.team)
    return Basis(row["id"], None)


async def _note(tx: Transaction, team: str | None, change: Change) -> None:
    await audit.add(tx, [audit.Entry(audit.Actor("provider"), team, change)])
