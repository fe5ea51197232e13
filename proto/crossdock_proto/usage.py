"""Who holds what now, and the hours that they have used."""

from datetime import date, datetime
from typing import Literal

from pydantic import Field

from crossdock_proto.base import Contract, Name
from crossdock_proto.resources import Quota
from crossdock_proto.setup import Budget

MOST_ROWS = 100_000

Dimension = Literal["team", "user", "project", "cluster", "queue", "gpu_type"]
Period = Literal["day", "week", "month"]


class UsageQuery(Contract):
    by: list[Dimension] = Field(["team"], min_length=1, max_length=20)
    """`project` brings `team` with it, since two teams may have projects of one name."""
    period: Period | None = None
    """Split the hours by the calendar, in UTC. A week begins on Monday."""
    since: datetime | None = None
    """Default: the start of this month or, with `until`, of the month that it ends. With no offset, UTC."""
    until: datetime | None = None
    """Not included. Default: now."""
    team: Name | None = None
    """Default: the caller's; for an operator, all."""
    user: Name | None = None
    project: Name | None = None
    cluster: Name | None = None
    queue: Name | None = None


class UsageRow(Contract):
    """What the report is not grouped by is null."""

    period: date | None = None
    """Its first day."""
    team: str | None = None
    user: str | None = None
    project: str | None = None
    cluster: str | None = None
    queue: str | None = None
    gpu_type: str | None = None
    attempts: int = 0
    """Those that hold room now, with `gpu`, `cpu` and `memory`. All are zero in a time that is over."""
    gpu: float = 0
    cpu: float = 0
    memory: int = 0
    gpu_hours: float = 0
    cpu_hours: float = 0


class BudgetUse(Budget):
    spent: float
    """GPU-hours in the present period."""
    renews_at: datetime


class TeamUsage(Contract):
    """A team's terms and all that it holds now, whatever the report's time and filters."""

    name: str
    used: Quota
    guaranteed: Quota
    limit: Quota
    user_limit: Quota
    weight: float
    budget: BudgetUse | None


class Usage(Contract):
    since: datetime
    until: datetime
    by: list[Dimension]
    period: Period | None
    rows: list[UsageRow]
    teams: list[TeamUsage]
