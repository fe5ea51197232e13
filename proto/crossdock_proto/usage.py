"""Who holds what now, and the hours that they have used."""

from datetime import date, datetime
from typing import Literal

from pydantic import Field

from crossdock_proto.base import Contract, Name
from crossdock_proto.resources import Quota
from crossdock_proto.setup import Budget

MOST_ROWS = 100_000
MOST_POINTS = 1000

Dimension = Literal["team", "user", "project", "cluster", "queue", "gpu_type"]
Period = Literal["day", "week", "month"]
TimelineStep = Literal["1m", "10m", "1h", "1d"]
STEP_SECONDS: dict[TimelineStep, int] = {"1m": 60, "10m": 600, "1h": 3600, "1d": 86400}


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


class TimelineQuery(Contract):
    by: Literal["cluster", "team"] = "cluster"
    step: TimelineStep = "1h"
    points: int = Field(24, ge=1, le=MOST_POINTS)
    """How many steps, up to and with the present one."""


class TimelineSeries(Contract):
    name: str
    """The cluster or the team."""
    gpu: list[float]
    """The mean that was held in each step, oldest first, as is `cpu`."""
    cpu: list[float]


class Timeline(Contract):
    by: Literal["cluster", "team"]
    since: datetime
    """The start of the first step. Steps begin on whole minutes, hours or days, in UTC."""
    until: datetime
    """Now. The last step ends here, and its mean is over the part that has passed."""
    step_seconds: int
    series: list[TimelineSeries]
