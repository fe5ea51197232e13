"""Ties a token to the person of single sign-on from whom it descends, so that it ends with their group."""

from typing import NamedTuple

from crossdock_chassis.database import Transaction
from crossdock_chassis.problems import Unauthenticated

_NEEDS = ["viewer", "admin", "operator"]
_LOCK = 'SELECT sponsor FROM tokens JOIN accounts ON accounts."user" = sponsor WHERE sha256 = $1 FOR SHARE OF accounts'


class Sponsor(NamedTuple):
    user: str | None = None
    team: str | None = None
    needs: str | None = None


async def for_token(
    tx: Transaction, maker_sha256: str, team: str, user: str | None, operator: bool
) -> Sponsor:
    """A launcher's token, which has no user, is its cluster's and outlasts whoever made it."""
    if user is None or not await tx.fetchval(_LOCK, maker_sha256):
        return Sponsor()
    # Read under the lock, or a token made while a group is taken away would be missed by both.
    if (maker := await tx.fetchrow("SELECT * FROM live_tokens WHERE sha256 = $1", maker_sha256)) is None:
        raise Unauthenticated("the token has just been revoked")
    need = "operator" if operator or team != maker["team"] else "viewer" if user == maker["user"] else "admin"
    return Sponsor(
        maker["sponsor"], maker["sponsor_team"], max(need, maker["sponsor_needs"], key=_NEEDS.index)
    )
