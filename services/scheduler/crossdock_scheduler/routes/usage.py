"""Use and GPU-hours, for a team or for the whole installation."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Query

from crossdock_chassis.database import Database
from crossdock_chassis.dependencies import Caller, Db, Viewer
from crossdock_chassis.problems import Forbidden, Invalid, NotFound, suggestion
from crossdock_proto.base import now
from crossdock_proto.resources import Quota
from crossdock_proto.routes import API
from crossdock_proto.setup import Team
from crossdock_proto.usage import (
    MOST_ROWS,
    Dimension,
    TeamUsage,
    Timeline,
    TimelineQuery,
    Usage,
    UsageQuery,
    UsageRow,
)
from crossdock_scheduler.routes.setup import Setups, clusters_in_view
from crossdock_scheduler.store import timeline, usage
from crossdock_scheduler.store.history import period_starts

router = APIRouter(prefix=API, tags=["usage"])

_MOST_MEANS = 500_000
_EARLIEST = datetime(1970, 1, 2, tzinfo=UTC)


@router.get("/usage")
async def get_usage(query: Annotated[UsageQuery, Query()], caller: Viewer, db: Db, setup: Setups) -> Usage:
    """Hours run from when an attempt got its node to its end. Those of a deleted task stay."""
    at, filters = now(), _filters(query, caller)
    since, until = _window(query, at)
    by = list(dict.fromkeys(["team", *query.by] if "project" in query.by else query.by))
    rows = await usage.rows(db, by, query.period, (since, until), until == at, filters, MOST_ROWS + 1)
    if len(rows) > MOST_ROWS:
        raise Invalid(f"the report has over {MOST_ROWS:,} rows", "Ask for a shorter time, or fewer groups.")

    known = (await setup.current(db)).teams
    team = filters.get("team")
    if team and team != caller.team and team not in known and not rows:
        raise NotFound(f'team "{team}" does not exist{suggestion(team, known)}')
    teams = {name: known[name] for name in sorted(known) if team in (None, name)}
    if by == ["team"] and not query.period and filters.keys() <= {"team"}:
        idle = [UsageRow(team=name) for name in teams.keys() - {row.team for row in rows}]
        rows = sorted([*rows, *idle], key=lambda row: row.team or "")
    return Usage(
        since=since, until=until, by=by, period=query.period, rows=rows, teams=await _teams(db, teams, at)
    )


@router.get("/usage/timeline")
async def get_timeline(
    query: Annotated[TimelineQuery, Query()], caller: Viewer, db: Db, setup: Setups
) -> Timeline:
    """The hours of `/usage` as a curve. A member gets their own team, or their clusters with all teams' use."""
    current = await setup.current(db)
    teams = sorted(current.teams) if caller.operator else [caller.team]
    names = teams if query.by == "team" else clusters_in_view(current, caller)
    if len(names) * query.points > _MOST_MEANS:
        raise Invalid(f"the timeline has over {_MOST_MEANS:,} points in all", "Ask for fewer `points`.")
    return await timeline.read(db, query, names)


def _filters(query: UsageQuery, caller: Caller) -> dict[Dimension, str]:
    if not caller.operator and query.team not in (None, caller.team):
        raise Forbidden(
            f'your token is for team "{caller.team}", and only an operator sees other teams\' use'
        )
    given: dict[Dimension, str | None] = {
        "team": query.team if caller.operator else caller.team,
        "user": query.user,
        "project": query.project,
        "cluster": query.cluster,
        "queue": query.queue,
    }
    return {key: value for key, value in given.items() if value is not None}


def _window(query: UsageQuery, at: datetime) -> tuple[datetime, datetime]:
    def bounded(moment: datetime) -> datetime:
        return min(max(moment if moment.tzinfo else moment.replace(tzinfo=UTC), _EARLIEST), at).astimezone(
            UTC
        )

    until = bounded(query.until or at)
    month = period_starts(until - timedelta(microseconds=1))["month"]
    since = bounded(query.since or month)
    if since >= until:
        raise Invalid(
            f"`since` must be in the past, and before `until`, which is {until:%Y-%m-%d %H:%M} UTC",
            "`until` is not included: for one day, give the next.",
        )
    return since, until


async def _teams(db: Database, teams: dict[str, Team], at: datetime) -> list[TeamUsage]:
    held = await usage.held(db)
    budgets = await usage.budgets(db, {name: team.budget for name, team in teams.items() if team.budget}, at)
    return [
        TeamUsage(
            name=name,
            used=held.get(name, Quota()),
            guaranteed=team.guaranteed,
            limit=team.limit,
            user_limit=team.user_limit,
            weight=team.weight,
            budget=budgets.get(name),
        )
        for name, team in teams.items()
    ]
