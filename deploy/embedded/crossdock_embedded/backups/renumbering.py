"""Moves a restored installation's event numbers past all that it gave out after the backup.

JetStream may still hold those events, and clients their cursors. With the old numbers, a consumer would apply an
event whose cause the restore has undone, and pass over the real one. So each count jumps to the present time in
microseconds, which no earlier life of the installation has reached, and consumers' positions jump with it. They
then pass over all that the stream holds, and ask the sources for what they had yet to apply.
"""

from collections.abc import Collection

import asyncpg

from crossdock_chassis.database import schema_of

_NOW = "(extract(epoch FROM now()) * 1e6)::bigint"
_FEEDS = """
WITH moved AS (
    UPDATE webhook_dispatcher.feeds SET latest = latest + $1, dropped = dropped + $1
)
UPDATE webhook_dispatcher.events SET position = position + $1,
    body = regexp_replace(body, '^\\{"cursor":"\\d+"', '{"cursor":"' || position + $1 || '"')
"""


async def renumber(connection: asyncpg.Connection, services: Collection[str]) -> None:
    for source in services:
        schema = schema_of(source)
        step = await connection.fetchval(f"SELECT greatest(0, {_NOW} - numbered) FROM {schema}.outbox_state")
        await connection.execute(f"UPDATE {schema}.outbox SET sequence = sequence + $1", step)
        await connection.execute(
            f"UPDATE {schema}.outbox_state SET numbered = numbered + $1, published = published + $1", step
        )
        await connection.execute(f"DELETE FROM {schema}.consumers")
        for consumer in map(schema_of, services):
            await connection.execute(
                f"UPDATE {consumer}.inbox SET position = position + $1 WHERE source = $2", step, source
            )
    if "webhook-dispatcher" in services:  # An earlier cursor is then too old, and its client is told so.
        step = f"SELECT greatest(0, {_NOW} - coalesce(max(latest), 0)) FROM webhook_dispatcher.feeds"
        await connection.execute(_FEEDS, await connection.fetchval(step))
