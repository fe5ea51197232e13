"""Mean use in each step of the recent past."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal

from asyncpg import Record

from crossdock_chassis.database import Queries
from crossdock_proto.usage import STEP_SECONDS, Timeline, TimelineQuery, TimelineSeries
from crossdock_scheduler.store.booking import CHANGES

# One statement, so that a stint which ends or is booked meanwhile counts once. One that still lasts ends now.
_CHANGES = f"""
WITH clock AS MATERIALIZED (
    SELECT at, (floor(extract(epoch FROM at) / $1::int)::bigint - $2::int + 1) * $1 AS since
    FROM clock_timestamp() AS at
), steps AS (
    SELECT $1 AS step
), stints AS (
    SELECT sign, cluster, team, gpu, cpu, node_at, coalesce(ended_at, greatest(node_at, at)) AS ended_at
    FROM open_stints, clock
), sums AS (
    SELECT {{key}} AS name, began, sum(gpu) AS gpu, sum(cpu) AS cpu,
        sum(gpu_moment) AS gpu_moment, sum(cpu_moment) AS cpu_moment
    FROM (SELECT * FROM booked_changes WHERE step = $1 UNION ALL {CHANGES}) AS changes
    WHERE began >= (SELECT since FROM clock) AND {{key}} = ANY($3) GROUP BY 1, 2
)
SELECT * FROM clock LEFT JOIN sums ON true ORDER BY began
"""


async def read(db: Queries, query: TimelineQuery, names: Sequence[str]) -> Timeline:
    step = STEP_SECONDS[query.step]
    rows = await db.fetch(_CHANGES.format(key=query.by), step, query.points, names)
    until, since = rows[0]["at"], rows[0]["since"]
    changes: dict[str, dict[int, Record]] = defaultdict(dict)
    for row in rows:
        changes[row["name"]][row["began"]] = row
    starts = range(since, since + query.points * step, step)
    last_length = until.timestamp() - starts[-1]
    series = [
        TimelineSeries(
            name=name,
            gpu=_means(changes[name], "gpu", starts, last_length),
            cpu=_means(changes[name], "cpu", starts, last_length),
        )
        for name in names
    ]
    return Timeline(
        by=query.by, since=datetime.fromtimestamp(since, UTC), until=until, step_seconds=step, series=series
    )


def _means(changes: Mapping[int, Record], kind: str, starts: range, last_length: float) -> list[float]:
    """From the last step backwards: every stint has ended by then, so the level after it is known to be zero."""
    level = -sum((row[kind] for began, row in changes.items() if began > starts[-1]), Decimal(0))
    means, length = [], max(last_length, 1e-6)
    for began in reversed(starts):
        mean = float(level)
        if row := changes.get(began):
            mean -= float(row[f"{kind}_moment"]) / length
            level -= row[kind]
        means.append(max(0.0, round(mean, 6)))
        length = starts.step
    return means[::-1]
