"""The backlog of deliveries, for Prometheus."""

from collections.abc import Iterable

from prometheus_client.core import Metric

from crossdock_chassis.database import Database
from crossdock_chassis.metrics import gauges

# The first delivery of each key is its oldest, and only that one has a next try.
_BACKLOG = """
SELECT team, sum(pending)::bigint AS pending, coalesce(date_part('epoch', now() - min(since)), 0) AS age
FROM webhooks, LATERAL (SELECT
    (SELECT count(*) FROM deliveries WHERE webhook_id = webhooks.id AND status = 'pending') AS pending,
    (SELECT min(queued_at) FROM deliveries WHERE webhook_id = webhooks.id AND next_try_at IS NOT NULL) AS since
) AS own
WHERE enabled GROUP BY team
"""


async def of_service(db: Database) -> Iterable[Metric]:
    rows = await db.fetch(_BACKLOG)
    pending, ages = ({row["team"]: row[column] for row in rows} for column in ("pending", "age"))
    return (
        gauges(
            "webhook_pending_deliveries",
            "Deliveries that enabled webhooks have yet to take.",
            ["team"],
            pending,
        ),
        gauges("webhook_backlog_age_seconds", "The age of the oldest of them.", ["team"], ages),
    )
