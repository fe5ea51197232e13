"""Deletes the consoles of tasks that ended long enough ago."""

import asyncio
from datetime import timedelta

from crossdock_chassis.database import Database

_LONGEST_PAUSE = 600

# One statement under the task's lock, so that replicas may run it at once and no batch comes between.
# Output that arrived after the end gets the whole time too.
_EXPIRE_ONE = """
WITH due AS (
    SELECT key, console_lines FROM tasks
    WHERE ended_at < now() - $1::interval AND reported_at < now() - $1::interval AND NOT console_empty
    ORDER BY ended_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
), gone AS (
    DELETE FROM console WHERE task = (SELECT key FROM due) RETURNING last_line, attempt
), last AS (
    SELECT * FROM gone ORDER BY last_line DESC LIMIT 1
)
UPDATE tasks SET
    console_empty = true,
    expired_lines = due.console_lines,
    expired_at = CASE WHEN last_line IS NULL THEN expired_at ELSE now() END,
    expired_attempt = coalesce(attempt, expired_attempt)
FROM due LEFT JOIN last ON true WHERE tasks.key = due.key RETURNING true
"""


async def expire(database: Database, kept_for: timedelta) -> None:
    while await database.fetchval(_EXPIRE_ONE, kept_for):
        pass


async def keep_expiring(database: Database, kept_for: timedelta) -> None:
    while True:
        await expire(database, kept_for)
        await asyncio.sleep(min(max(1, kept_for.total_seconds() / 10), _LONGEST_PAUSE))
