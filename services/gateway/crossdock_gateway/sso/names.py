"""Which user a person is. The provider's name for them is a wish, heard once; their subject is who they are."""

import json

from crossdock_chassis.database import Transaction
from crossdock_chassis.problems import Forbidden
from crossdock_gateway.sso import accounts
from crossdock_proto.single_sign_on import Person, SignOnRules

_TAKEN = """
SELECT EXISTS (SELECT FROM accounts WHERE lower("user") = lower($1))
    OR EXISTS (SELECT FROM members WHERE lower("user") = lower($1))
    OR EXISTS (SELECT FROM tokens WHERE lower("user") = lower($1))
"""
"""Tokens are never deleted, so they remember a member who has been removed and whose tasks remain."""


async def user_of(tx: Transaction, person: Person, wish: str | None, claim: str, rules: SignOnRules) -> str:
    """Opens their account if they have none."""
    await tx.execute("SELECT pg_advisory_xact_lock(hashtext('sign-on names'))")
    given = rules.single_sign_on.users
    own = await tx.fetchval(
        'SELECT "user" FROM accounts WHERE issuer = $1 AND subject = $2', person.issuer, person.subject
    )
    if own and given.get(own, person) != person:
        raise _refusal(f'the set-up file gives your user name, "{own}", to someone else', "NAME", person)
    name = next((name for name, each in given.items() if each == person), own)
    if name is None:
        if wish is None:
            raise _refusal(
                f'the identity provider\'s claim "{claim}" holds no name that can be used', "NAME", person
            )
        reserved = {each.lower() for each in (*given, *rules.unix_users)}
        if wish.lower() in reserved or await tx.fetchval(_TAKEN, wish):
            raise _refusal(f'the user name "{wish}" is taken', wish, person)
        name = wish
    if name != own:
        for former in filter(None, (own, name)):
            await accounts.close(tx, former)
        await tx.execute(
            """INSERT INTO accounts ("user", issuer, subject) VALUES ($1, $2, $3)
            ON CONFLICT ("user") DO UPDATE SET issuer = $2, subject = $3""",
            *(name, person.issuer, person.subject),
        )
    return str(name)


def _refusal(why: str, name: str, person: Person) -> Forbidden:
    line = f"{name}: {{issuer: {json.dumps(person.issuer)}, subject: {json.dumps(person.subject)}}}"
    return Forbidden(
        why,
        "An operator can give you a name of your own, with a line under `single_sign_on.users` "
        f"in the set-up file: `{line}`",
    )
