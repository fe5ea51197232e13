"""Use and hours, derived from attempts. A run on its user's own machine counts for nothing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, time

from crossdock_chassis.database import Queries
from crossdock_proto.resources import Quota
from crossdock_proto.setup import Budget
from crossdock_proto.usage import BudgetUse, Dimension, Period, UsageRow

# Times are in UTC with no zone, so that the server's own cannot move a period's bounds.
_ROWS = """
WITH bounds AS (
    SELECT $1::timestamptz AT TIME ZONE 'UTC' AS since, $2::timestamptz AT TIME ZONE 'UTC' AS until,
        $3::text AS unit, ('1 ' || $3)::interval AS length
), stints AS (
    SELECT {keys}, sign, gpu, cpu, greatest(node_at AT TIME ZONE 'UTC', since) AS began,
        least(ended_at AT TIME ZONE 'UTC', until) AS ended
    FROM {stints}, bounds WHERE node_at < $2 AND (ended_at IS NULL OR ended_at > $1) {filters}
), pieces AS (
    -- With no unit the series is empty, and the stint stays whole.
    SELECT {keys}, period, gpu, cpu,
        sign * extract(epoch FROM least(ended, period + length) - greatest(began, period))::numeric AS seconds
    FROM stints CROSS JOIN bounds
    LEFT JOIN LATERAL generate_series(date_trunc(unit, began), ended, length) AS period ON true
    WHERE began < ended
), days AS (
    SELECT day::timestamp, team, "user", project, cluster, nullif(queue, '') AS queue,
        nullif(gpu_type, '') AS gpu_type, seconds, gpu_seconds, cpu_seconds
    FROM booked_days WHERE {booked} AND day >= (SELECT since::date FROM bounds) AND day < (SELECT until FROM bounds)
), parts AS (
    SELECT {keys}, period, 0 AS attempts, 0 AS gpu, 0 AS cpu, 0 AS memory,
        seconds, gpu::numeric * seconds AS gpu_seconds, cpu::numeric * seconds AS cpu_seconds
    FROM pieces
    UNION ALL
    SELECT {keys}, date_trunc(unit, day), 0, 0, 0, 0, seconds, gpu_seconds, cpu_seconds
    FROM days, bounds WHERE true {filters}
    UNION ALL
    SELECT {keys}, date_trunc(unit, until), 1, gpu, cpu, memory, 0, 0, 0
    FROM attempts, bounds WHERE $4 AND released_at IS NULL AND cluster IS NOT NULL {filters}
)
SELECT period::date, {keys}, sum(attempts) AS attempts, round(sum(gpu)::numeric, 6) AS gpu,
    round(sum(cpu)::numeric, 6) AS cpu, round(sum(memory)::numeric) AS memory,
    round(sum(gpu_seconds) / 3600, 6) AS gpu_hours, round(sum(cpu_seconds) / 3600, 6) AS cpu_hours
FROM parts GROUP BY period, {keys} HAVING sum(seconds) > 0 OR sum(attempts) > 0 ORDER BY period, {keys} LIMIT $5
"""
_EVERY_STINT = """(
    SELECT 1 AS sign, * FROM attempts WHERE cluster IS NOT NULL AND (released_at IS NULL OR released_at > $1)
) AS chosen"""


async def rows(
    db: Queries,
    by: Sequence[Dimension],
    period: Period | None,
    window: tuple[datetime, datetime],
    live: bool,
    filters: Mapping[Dimension, str],
    limit: int,
) -> list[UsageRow]:
    """With `live`, what is held now joins the last period. The window is in UTC."""
    since, until = window
    whole_days = since.time() == time.min and (live or until.time() == time.min)
    query = _ROWS.format(
        stints="open_stints" if whole_days else _EVERY_STINT,
        booked=whole_days,
        keys=", ".join(f'"{key}"' for key in by),
        filters=" ".join(f'AND "{key}" = ${number}' for number, key in enumerate(filters, 6)),
    )
    found = await db.fetch(query, *window, period, live, limit, *filters.values())
    return [UsageRow.read(dict(row)) for row in found]


async def held(db: Queries) -> dict[str, Quota]:
    """By team."""
    found = await db.fetch(
        """SELECT team, gpu_type, round(sum(gpu)::numeric, 6) AS gpu, round(sum(cpu)::numeric, 6) AS cpu,
            sum(memory) AS memory
        FROM attempts WHERE released_at IS NULL AND cluster IS NOT NULL
        GROUP BY team, gpu_type ORDER BY gpu_type"""
    )
    by_team = defaultdict(list)
    for row in found:
        by_team[row["team"]].append(row)
    return {
        team: Quota.model_construct(
            gpu=float(sum(row["gpu"] for row in own)),
            cpu=float(sum(row["cpu"] for row in own)),
            memory=round(sum(row["memory"] for row in own)) or None,
            gpu_types={row["gpu_type"]: float(row["gpu"]) for row in own if row["gpu_type"]},
        )
        for team, own in by_team.items()
    }


async def queued(db: Queries) -> dict[tuple[str, str], int]:
    """How many tasks wait, by team and queue."""
    query = "SELECT team, queue, count(*) FROM tasks WHERE status = 'queued' GROUP BY 1, 2 ORDER BY 1, 2"
    return {(team, queue): count for team, queue, count in await db.fetch(query)}


async def budgets(db: Queries, stated: Mapping[str, Budget], now: datetime) -> dict[str, BudgetUse]:
    found = await db.fetch(
        """WITH periods AS (
            SELECT team, began AT TIME ZONE 'UTC' AS since,
                (began + ('1 ' || unit)::interval) AT TIME ZONE 'UTC' AS renews_at
            FROM unnest($1::text[], $2::text[]) AS stated (team, unit),
                date_trunc(unit, $3::timestamptz AT TIME ZONE 'UTC') AS began
        )
        SELECT team, renews_at, (
            SELECT coalesce(sum(gpu_seconds), 0)::float8 FROM booked_days
            WHERE team = periods.team AND day >= (since AT TIME ZONE 'UTC')::date
        ) / 3600 + (
            SELECT coalesce(
                sum(sign * gpu * extract(epoch FROM least(ended_at, $3) - greatest(node_at, since))::float8), 0
            )
            FROM open_stints WHERE team = periods.team AND node_at < $3 AND (ended_at IS NULL OR ended_at > since)
        ) / 3600 AS spent
        FROM periods""",
        list(stated),
        [budget.period for budget in stated.values()],
        now,
    )
    return {
        team: BudgetUse(**dict(stated[team]), spent=round(spent, 6), renews_at=renews_at)
        for team, renews_at, spent in found
    }
