"""Reading the audit log."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import AfterValidator

from crossdock_chassis import paging
from crossdock_chassis.dependencies import Admin, Db
from crossdock_chassis.problems import Forbidden
from crossdock_gateway import rights
from crossdock_proto.audit import AuditEntry, Outcome, Via
from crossdock_proto.base import Name, Page, Slug
from crossdock_proto.routes import API

router = APIRouter(prefix=API, tags=["audit"])

Moment = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]

_CONDITIONS = {
    "team": "team = {0}",
    "user": '"user" = {0}',
    "token": "starts_with(token_id, {0})",
    "action": "starts_with(action || '.', {0} || '.')",
    # A request that is answered with no body leaves only the prefix that it gave.
    "record": """(starts_with(record, {0}) OR starts_with(details->>'made', {0})
        OR (record ~ '^[0-9a-f]{{4,}}$' AND starts_with({0}, record)))""",
    "outcome": "outcome = {0}",
    "via": "via = {0}",
    "since": "at >= {0}",
    "until": "at < {0}",
    "cursor": "position < {0}",
}


@router.get("/audit")
async def list_audit_entries(
    caller: Admin,
    db: Db,
    team: Annotated[Slug | None, Query(description="Default: yours or, for an operator, all.")] = None,
    user: Name | None = None,
    token: Annotated[Name | None, Query(description="The start of a token's id.")] = None,
    action: Annotated[
        Name | None, Query(description="Such as `task.abort`, or `task` for all of a kind.")
    ] = None,
    record: Annotated[Name | None, Query(description="The start of an id or a name.")] = None,
    outcome: Outcome | None = None,
    via: Via | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    limit: paging.Limit = 100,
    cursor: paging.Cursor = None,
) -> Page[AuditEntry]:
    """Newest first. A time with no zone is in UTC. For a team's admins, and for operators."""
    if caller.kind != "user":
        raise Forbidden("a task's token cannot read the audit log")
    wanted = {
        "team": team if caller.operator else rights.team_in_view(caller, team),
        "user": user,
        "token": token,
        "action": action,
        "record": record,
        "outcome": outcome,
        "via": via,
        "since": since,
        "until": until,
        "cursor": cursor,
    }
    given = {name: value for name, value in wanted.items() if value is not None}
    conditions = [_CONDITIONS[name].format(f"${place}") for place, name in enumerate(given, 2)]
    rows = await db.fetch(
        f"SELECT * FROM audit WHERE {' AND '.join(conditions) or 'true'} ORDER BY position DESC LIMIT $1",
        limit + 1,
        *given.values(),
    )
    return paging.page(rows, limit, lambda row: AuditEntry.read({**row, "number": row["position"]}))
