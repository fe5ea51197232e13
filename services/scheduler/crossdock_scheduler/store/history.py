"""Each team's past use, summed from its attempts."""

import asyncio
from collections import Counter, defaultdict
from datetime import datetime, timedelta

from crossdock_chassis.database import Queries
from crossdock_proto.base import now
from crossdock_proto.setup import Setup
from crossdock_scheduler.policy.snapshot import History

_FRESH = timedelta(seconds=1)
_SETTLING = timedelta(seconds=10)
"""Longer than any transaction that releases an attempt."""
_HALF_LIVES = 10
"""Older use weighs less than a thousandth."""

# An attempt's weight is the share of the whole decaying past that its hours make up.
_SUMS = """
WITH held AS (
    SELECT team, gpu, cpu, released_at <= $3 AS settled, node_at AS began, least(ended_at, $1) AS ended
    FROM attempts WHERE (released_at IS NULL OR released_at > $2) AND node_at < least(ended_at, $1)
), weighed AS (
    SELECT *, power(0.5, least(60, date_part('epoch', $1 - ended) / $4))
        - power(0.5, least(60, date_part('epoch', $1 - began) / $4)) AS weight
    FROM held
)
SELECT team, settled, sum(gpu * weight) AS gpu, sum(cpu * weight) AS cpu,
    sum(gpu * greatest(0, date_part('epoch', ended - greatest(began, $5)))) / 3600 AS day,
    sum(gpu * greatest(0, date_part('epoch', ended - greatest(began, $6)))) / 3600 AS week,
    sum(gpu * greatest(0, date_part('epoch', ended - greatest(began, $7)))) / 3600 AS month
FROM weighed GROUP BY team, settled
"""

Sums = defaultdict[str, dict[str, float]]


def period_starts(at: datetime) -> dict[str, datetime]:
    day = at.replace(hour=0, minute=0, second=0, microsecond=0)
    return {"day": day, "week": day - timedelta(days=day.weekday()), "month": day.replace(day=1)}


class Past:
    """A released attempt never changes, so those are read once a day and their sums are aged in memory."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._history = History()
        self._setup: Setup | None = None
        self._read_at = self._settled_until = now()
        self._basis: object = None
        self._settled: Sums = defaultdict(dict)

    async def history(self, db: Queries, setup: Setup) -> History:
        async with self._lock:
            if setup is not self._setup or abs(now() - self._read_at) >= _FRESH:
                self._history, self._setup = await self._read(db, setup, now()), setup
            return self._history

    async def _read(self, db: Queries, setup: Setup, at: datetime) -> History:
        half_life, starts = setup.usage_half_life, period_starts(at)
        if self._basis != (half_life, starts):
            self._basis, self._settled = (half_life, starts), defaultdict(dict)
            longest = timedelta(seconds=min(_HALF_LIVES * half_life, 1e9))
            self._settled_until = min(at - longest, *starts.values())
        until = max(self._settled_until, at - _SETTLING)
        rows = await db.fetch(_SUMS, at, self._settled_until, until, half_life, *starts.values())
        fading = 0.5 ** (max(0, (at - self._read_at).total_seconds()) / half_life)
        self._read_at, self._settled_until = at, until
        for sums in self._settled.values():
            sums["gpu"], sums["cpu"] = sums["gpu"] * fading, sums["cpu"] * fading
        unsettled: Sums = defaultdict(dict)
        for row in rows:
            sums = (self._settled if row["settled"] else unsettled)[row["team"]]
            for name in ("gpu", "cpu", *starts):
                sums[name] = sums.get(name, 0) + row[name]
        whole: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for team, sums in (*self._settled.items(), *unsettled.items()):
            whole[team].update(sums)
        budgets = {name: team.budget.period for name, team in setup.teams.items() if team.budget}
        return History(whole, {team: whole[team][period] for team, period in budgets.items()})
