"""Whether an installation may be restored into: it is stopped, and holds only what a first start leaves."""

import asyncpg

from crossdock.errors import Conflict
from crossdock_chassis.database import schema_of
from crossdock_embedded.backups import tables

_OF_THE_CHASSIS = ("outbox", "outbox_state", "inbox", "consumers")
_OF_A_FIRST_START = {
    "gateway.tokens": "label = 'from the settings'",
    "gateway.members": """(team, "user") = ('default', 'admin')""",
    "scheduler.setups": "revision = 0",
    "scheduler.installation": "true",
    "scheduler.admission": "true",
    "scheduler.launchers": "true",
    "scheduler.leases": "true",
}
"""A row of any table that is not named here is someone's work."""
_CONNECTED = """
SELECT DISTINCT application_name FROM pg_stat_activity
WHERE datname = current_database() AND application_name = ANY($1) ORDER BY 1
"""


async def require_stopped_and_empty(connection: asyncpg.Connection) -> None:
    for service in tables.services():
        for table in await tables.columns(connection, service):
            name = f"{schema_of(service)}.{table}"
            usual = "true" if table in _OF_THE_CHASSIS else _OF_A_FIRST_START.get(name, "false")
            query = (
                f'SELECT EXISTS (SELECT FROM "{schema_of(service)}"."{table}" WHERE ({usual}) IS NOT TRUE)'
            )
            if await connection.fetchval(query):
                raise Conflict(
                    f"this installation is not empty: the table {name} has rows",
                    "Restore into a new home or a new database.",
                )
    if running := await connection.fetch(_CONNECTED, tables.services()):
        raise Conflict(
            f"services are connected to this database: {', '.join(row[0] for row in running)}",
            "Stop every service, and leave Postgres and the file store up.",
        )
