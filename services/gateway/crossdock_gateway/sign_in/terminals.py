"""`crossdock login` by way of a signed-in browser, which may be on another machine.

The terminal polls with a secret, from which its code is derived, so nothing is stored for a stranger.
"""

import re
from datetime import timedelta

from fastapi import APIRouter, Response

from crossdock_chassis.dependencies import Db, OwnReplicas
from crossdock_chassis.problems import Invalid, NotFound
from crossdock_gateway import tokens
from crossdock_gateway.sign_in.routes import Browser, Public
from crossdock_gateway.team_secrets import TheVault
from crossdock_proto.base import new_id, now
from crossdock_proto.browsers import Login, LoginApproval, LoginPoll
from crossdock_proto.identity import TOKEN_PREFIX, Token
from crossdock_proto.routes import API

router = APIRouter(prefix=f"{API}/logins", tags=["sign-in"])

TOKEN_LIFE = timedelta(days=30)

_CODE_LENGTH = 8
_PICKUP = 6
"""Seconds for which an approval waits for its terminal. That bounds the time for guessing a secret that fits it."""
_APPROVED = """
SELECT token_id, approver.* FROM logins JOIN live_tokens AS approver ON approver.sha256 = approver_sha256
WHERE code = $1 AND logins.expires_at > now() FOR UPDATE OF logins
"""


@router.post("")
async def poll_login(body: LoginPoll, db: Db, vault: TheVault, public: Public, response: Response) -> Login:
    """Needs no Authorization. Repeat it every second until it has a token, which holds for 30 days."""
    code = vault.token("login code", body.secret).removeprefix(TOKEN_PREFIX)[:_CODE_LENGTH].upper()
    token = vault.token("login", body.secret)
    async with db.transaction() as tx:
        if approval := await tx.fetchrow(_APPROVED, code):
            wanted = tokens.Wanted(
                *(approval["token_id"], approval["team"], approval["user"], None, approval["operator"]),
                *("crossdock login", now() + TOKEN_LIFE),
            )
            await tokens.issue(tx, wanted, token, approval["sha256"])
            tx.notify(f"login:{code}")
        issued = await tx.fetchval("SELECT true FROM live_tokens WHERE sha256 = $1", tokens.hashed(token))
    response.headers["Cache-Control"] = "no-store"
    url = f"{public.url.rstrip('/')}/login"
    return Login(code=f"{code[:4]}-{code[4:]}", url=url, token=token if issued else None)


@router.post("/approvals", status_code=201)
async def approve_login(body: LoginApproval, signed_in: Browser, db: Db, replicas: OwnReplicas) -> Token:
    """Gives the terminal that shows the code a token with this browser's rights. Returns once it has taken it."""
    # The code has no 0, 1 or 8, so those stand for the letters that they look like.
    code = re.sub(r"[\s-]", "", body.code).upper().translate(str.maketrans("018", "OIB"))
    if not re.fullmatch(f"[A-Z2-7]{{{_CODE_LENGTH}}}", code):
        raise Invalid(f"a code has {_CODE_LENGTH} letters and digits, like KQ7M-XW3D")
    token_id = new_id()
    with replicas.watch(f"login:{code}") as taken:
        await db.execute("DELETE FROM logins WHERE expires_at < now()")
        await db.execute(
            "INSERT INTO logins VALUES ($1, $2, $3, now() + $4) ON CONFLICT DO NOTHING",
            *(code, token_id, signed_in.token_sha256, timedelta(seconds=_PICKUP)),
        )
        await taken.wait(_PICKUP)
    await db.execute("DELETE FROM logins WHERE token_id = $1", token_id)
    if (row := await db.fetchrow("SELECT * FROM tokens WHERE id = $1", token_id)) is None:
        raise NotFound("no terminal is waiting with that code", "Check it, or run `crossdock login` again.")
    return Token.read(dict(row))
