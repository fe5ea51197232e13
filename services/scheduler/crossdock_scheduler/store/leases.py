"""Which of a cluster's launchers serves it. Two at once would each submit a job for every attempt."""

from collections.abc import Sequence
from datetime import timedelta

from crossdock_chassis.database import Queries

TERM = timedelta(seconds=12)
"""An idle launcher renews every 5 s, by fetching its list."""


async def take(db: Queries, clusters: Sequence[str], launcher: str) -> set[str]:
    """Renews the launcher's own, and takes those that have lapsed. Returns the clusters that it now serves."""
    rows = await db.fetch(
        """INSERT INTO leases SELECT cluster, $2, now() FROM unnest($1::text[]) AS cluster ORDER BY cluster
        ON CONFLICT (cluster) DO UPDATE SET launcher = $2, renewed_at = now()
        WHERE leases.launcher = $2 OR now() - leases.renewed_at > $3 RETURNING cluster""",
        clusters,
        launcher,
        TERM,
    )
    return {row["cluster"] for row in rows}


async def holds(db: Queries, cluster: str, launcher: str) -> bool:
    """A lease that has lapsed still counts, until another launcher takes it."""
    return bool(await db.fetchval("SELECT launcher = $2 FROM leases WHERE cluster = $1", cluster, launcher))


async def give_up(db: Queries, cluster: str, launcher: str) -> None:
    await db.execute("DELETE FROM leases WHERE cluster = $1 AND launcher = $2", cluster, launcher)
