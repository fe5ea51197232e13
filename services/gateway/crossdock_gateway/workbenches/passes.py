"""A browser's pass for one workbench: a link that works once, and then a cookie. Both are stored as hashes."""

import secrets
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Request

from crossdock._workbench import guard
from crossdock_chassis.database import Database
from crossdock_chassis.dependencies import Db, provided
from crossdock_chassis.problems import Conflict, Forbidden, Invalid
from crossdock_gateway import tokens
from crossdock_gateway.sessions.routes import OwnTask
from crossdock_gateway.workbenches.addresses import Addresses
from crossdock_proto.base import now
from crossdock_proto.identity import Identity
from crossdock_proto.routes import API
from crossdock_proto.sessions import WorkbenchLink

router = APIRouter(prefix=API, tags=["sessions"])

_ISSUE = (
    "INSERT INTO workbench_passes SELECT $1, 'link', $2, id, $4 FROM tokens WHERE sha256 = $3 RETURNING true"
)
_REDEEM = """
UPDATE workbench_passes SET sha256 = $3, form = 'cookie', expires_at = now() + $4
WHERE sha256 = $1 AND task_id = $2 AND form = 'link' AND expires_at > now() RETURNING true
"""
_HOLDER = """
SELECT token.team, token."user", token.role
FROM workbench_passes AS pass JOIN live_tokens AS token ON token.id = pass.token_id
WHERE pass.sha256 = ANY($1) AND task_id = $2 AND form = 'cookie' AND pass.expires_at > now() AND role <> 'viewer'
"""


@router.post("/tasks/{task_id}/workbench-links", status_code=201)
async def create_workbench_link(
    task: OwnTask, request: Request, db: Db, addresses: Annotated[Addresses, provided(Addresses)]
) -> WorkbenchLink:
    """For the workbench's owner only. The browser stays signed in for a day, and no longer than this token holds."""
    if guard.TAG not in task.system_tags:
        raise Invalid(f"task {task.id[:8]} is not a workbench")
    if task.status.ended:
        raise Conflict(f"workbench {task.id[:8]} has stopped")
    if (url := addresses.url(task.id)) is None:
        return WorkbenchLink(url=None, expires_at=None)
    link, expires_at = secrets.token_urlsafe(32), now() + timedelta(seconds=guard.LINK_LIFE)
    await db.execute("DELETE FROM workbench_passes WHERE expires_at < now()")
    token = request.scope[tokens.PRESENTED]
    if not await db.fetchval(_ISSUE, tokens.hashed(link), task.id, token, expires_at):
        raise Forbidden("this needs a token from `crossdock token create`")
    return WorkbenchLink(url=f"{url}{guard.ENTRANCE}?link={link}", expires_at=expires_at)


async def redeem(db: Database, task_id: str, link: str) -> str | None:
    """The cookie that takes the link's place."""
    cookie, life = secrets.token_urlsafe(32), timedelta(seconds=guard.COOKIE_LIFE)
    return (
        cookie
        if await db.fetchval(_REDEEM, tokens.hashed(link), task_id, tokens.hashed(cookie), life)
        else None
    )


async def holder(db: Database, task_id: str, cookies: list[str]) -> Identity | None:
    row = (
        await db.fetchrow(_HOLDER, [tokens.hashed(cookie) for cookie in cookies], task_id)
        if cookies
        else None
    )
    return Identity(kind="user", name=row["user"], team=row["team"], role=row["role"]) if row else None
