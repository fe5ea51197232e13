"""What each cluster's launcher last said."""

from datetime import timedelta

from asyncpg import Record

from crossdock_chassis.database import Queries
from crossdock_proto.attempts import ClusterReport

SILENCE = timedelta(seconds=45)
"""Three missed heartbeats."""


async def every(db: Queries) -> dict[str, Record]:
    rows = await db.fetch("SELECT *, now() - seen_at > $1 AS silent FROM launchers", SILENCE)
    return {row["cluster"]: row for row in rows}


async def heard(db: Queries, cluster: str, report: ClusterReport) -> bool:
    """Whether that is news: the launcher is new, was silent, or says something else of its cluster."""
    same = await db.fetchval(
        """WITH stored AS (
            INSERT INTO launchers VALUES ($1, now(), $2, $3, $5)
            ON CONFLICT (cluster) DO UPDATE SET seen_at = now(), problem = $2, most_nodes = $3, version = $5
        )
        SELECT problem IS NOT DISTINCT FROM $2 AND most_nodes = $3 AND now() - seen_at <= $4
        FROM launchers WHERE cluster = $1""",
        cluster,
        report.problem,
        report.most_nodes,
        SILENCE,
        report.version,
    )
    return not same
