"""Sums ended attempts by day and by step of time. Reports add what is not booked yet, so they never lag."""

import asyncio

from crossdock_chassis.database import Database
from crossdock_proto.usage import MOST_POINTS, STEP_SECONDS

_PERIOD = 2
_BATCH = 5000

CHANGES = """
SELECT step, floor(second / step)::bigint * step AS began, cluster, team,
    way * sign * gpu::numeric AS gpu, way * sign * cpu::numeric AS cpu,
    way * sign * gpu::numeric * mod(second, step) AS gpu_moment,
    way * sign * cpu::numeric * mod(second, step) AS cpu_moment
FROM stints, steps, LATERAL (
    VALUES (1, extract(epoch FROM node_at)::numeric), (-1, extract(epoch FROM ended_at)::numeric)
) AS edge (way, second)
"""
"""Rows like those of `booked_changes`, from the query's own `stints` and `steps`."""

_BOOK = f"""
WITH stints AS (
    -- Not a join: one that was planned while the table was empty would take quadratic time once it is full.
    DELETE FROM unbooked_stints WHERE position <= (
        SELECT max(position) FROM (SELECT position FROM unbooked_stints ORDER BY position LIMIT $1) AS first
    ) RETURNING *
), steps AS (
    SELECT unnest($2::int[]) AS step
), changes AS (
    INSERT INTO booked_changes AS old
    SELECT step, began, cluster, team, sum(gpu), sum(cpu), sum(gpu_moment), sum(cpu_moment)
    FROM ({CHANGES}) AS each WHERE began > extract(epoch FROM now()) - $3::bigint * step GROUP BY 1, 2, 3, 4
    ON CONFLICT (step, began, cluster, team) DO UPDATE
    SET gpu = old.gpu + excluded.gpu, gpu_moment = old.gpu_moment + excluded.gpu_moment,
        cpu = old.cpu + excluded.cpu, cpu_moment = old.cpu_moment + excluded.cpu_moment
), pieces AS (
    SELECT stints.*, day::date, sign * extract(epoch FROM
        least(ended_at AT TIME ZONE 'UTC', day + interval '1 day') - greatest(node_at AT TIME ZONE 'UTC', day)
    )::numeric AS seconds
    FROM stints, generate_series(
        date_trunc('day', node_at AT TIME ZONE 'UTC'), ended_at AT TIME ZONE 'UTC', interval '1 day'
    ) AS day
), days AS (
    INSERT INTO booked_days AS old
    SELECT day, team, "user", project, cluster, coalesce(queue, ''), coalesce(gpu_type, ''),
        sum(seconds), sum(gpu::numeric * seconds), sum(cpu::numeric * seconds)
    FROM pieces GROUP BY 1, 2, 3, 4, 5, 6, 7
    ON CONFLICT (day, team, "user", project, cluster, queue, gpu_type) DO UPDATE
    SET seconds = old.seconds + excluded.seconds, gpu_seconds = old.gpu_seconds + excluded.gpu_seconds,
        cpu_seconds = old.cpu_seconds + excluded.cpu_seconds
)
SELECT count(*) FROM stints
"""
_FORGET = "DELETE FROM booked_changes WHERE step = $1 AND began < (extract(epoch FROM now()) - $2::bigint * $1)::bigint"
_KEPT_STEPS = MOST_POINTS + 10


async def keep(db: Database) -> None:
    steps = list(STEP_SECONDS.values())
    while True:
        booked = await db.fetchval(_BOOK, _BATCH, steps, _KEPT_STEPS)
        if booked == _BATCH:
            continue
        for step in steps if booked else ():
            await db.execute(_FORGET, step, _KEPT_STEPS)
        await asyncio.sleep(_PERIOD)
