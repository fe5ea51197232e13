"""A team's members."""

from fastapi import APIRouter

from crossdock_chassis.database import Transaction
from crossdock_chassis.dependencies import Admin, Anyone, Db, OtherServices, Viewer
from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import Conflict, NotFound
from crossdock_gateway import rights
from crossdock_proto import events
from crossdock_proto.base import Page, Slug
from crossdock_proto.identity import Identity, Member, MemberRole, Role, UserName
from crossdock_proto.routes import API, INTERNAL

router = APIRouter(prefix=API, tags=["members"])


async def require_team(peers: Peers, team: str) -> None:
    """Teams are made in the set-up file, which the scheduler owns."""
    await peers.call("scheduler", "GET", f"{INTERNAL}/teams/{team}")


async def admit(
    tx: Transaction, team: str, user: str, role: Role | None, from_groups: bool = False
) -> Member:
    """With no role, a member keeps theirs and a newcomer becomes a plain member."""
    row = await tx.fetchrow(
        """INSERT INTO members VALUES ($1, $2, coalesce($3, 'member'), $4) ON CONFLICT (team, "user")
        DO UPDATE SET role = coalesce($3, members.role), from_groups = $4 OR members.from_groups
        WHERE $4 OR NOT members.from_groups OR coalesce($3, members.role) = members.role RETURNING role, from_groups""",
        *(team, user, role, from_groups),
    )
    if row is None:
        raise _decided_by_groups(team, user)
    member = Member(team=team, user=user, **row)
    tx.emit(events.MEMBER_UPDATED, member, subject=user, team=team)
    return member


async def remove(tx: Transaction, team: str, user: str) -> Member | None:
    row = await tx.fetchrow('DELETE FROM members WHERE team = $1 AND "user" = $2 RETURNING *', team, user)
    if row is None:
        return None
    await tx.execute(
        """UPDATE tokens SET revoked_at = now()
        WHERE team = $1 AND "user" = $2 AND revoked_at IS NULL AND NOT operator""",
        team,
        user,
    )
    member = Member.read(dict(row))
    tx.emit(events.MEMBER_REMOVED, member, subject=user, team=team)
    return member


def _decided_by_groups(team: str, user: str) -> Conflict:
    return Conflict(
        f'the role of {user} in team "{team}" comes from their groups',
        "Change their groups at the identity provider, or `single_sign_on` in the set-up file.",
    )


@router.get("/whoami")
async def whoami(caller: Anyone) -> Identity:
    return caller


@router.get("/members")
async def list_members(caller: Viewer, db: Db, team: Slug | None = None) -> Page[Member]:
    rows = await db.fetch(
        'SELECT * FROM members WHERE team = $1 ORDER BY "user"', rights.team_in_view(caller, team)
    )
    return Page(items=[Member.read(dict(row)) for row in rows])


@router.put("/members/{user}")
async def set_member(
    user: UserName, body: MemberRole, caller: Admin, db: Db, peers: OtherServices, team: Slug | None = None
) -> Member:
    """Add a member, or change the role of one and of all their tokens."""
    rights.require_person(caller)
    team = rights.team_in_view(caller, team)
    if team != caller.team:
        await require_team(peers, team)
    async with db.transaction() as tx:
        return await admit(tx, team, user, body.role)


@router.delete("/members/{user}", status_code=204)
async def remove_member(user: UserName, caller: Admin, db: Db, team: Slug | None = None) -> None:
    """Their tokens for the team are revoked. Their tasks and models stay."""
    rights.require_person(caller)
    team = rights.team_in_view(caller, team)
    async with db.transaction() as tx:
        if (member := await remove(tx, team, user)) is None:
            raise NotFound(f'team "{team}" has no member "{user}"')
        if member.from_groups:
            raise _decided_by_groups(team, user)
