"""How a service's replicas work together: they wake each other, and one of them leads."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import asyncpg

from crossdock_chassis.loops import Alarm, Loop, supervised

log = logging.getLogger(__name__)

_CHECK_PERIOD = 2
_SESSION = {"idle_session_timeout": "6s"}
"""Postgres ends the session of a leader that has frozen or been cut off, and another then takes the lead."""


class Replicas:
    """Both ride on one Postgres connection, so the lead is lost with it.

    A leader can be slow to notice that, so leading spares work and must not be what keeps data right.
    """

    def __init__(self, url: str, schema: str) -> None:
        self.leader_loops: list[Loop] = []
        self.leading = False
        self._url = url
        self._schema = schema
        self._watchers: defaultdict[str, set[Alarm]] = defaultdict(set)

    @contextmanager
    def watch(self, *keys: str) -> Iterator[Alarm]:
        """An alarm for `Transaction.notify(key)`. Enter first and read after, or a change can slip between."""
        alarm = Alarm()
        for key in keys:
            self._watchers[key].add(alarm)
        try:
            yield alarm
        finally:
            for key in keys:
                self._watchers[key].discard(alarm)
                if not self._watchers[key]:
                    del self._watchers[key]

    def wake_all(self) -> None:
        for key in self._watchers:
            self._wake(key)

    async def run(self) -> None:
        connection = await asyncpg.connect(self._url, command_timeout=10, server_settings=_SESSION)
        try:
            await connection.add_listener(
                self._schema, lambda _connection, _pid, _channel, key: self._wake(str(key))
            )
            self.wake_all()
            take_lead = "SELECT pg_try_advisory_lock(hashtext('lead'), hashtext($1))"
            while not await connection.fetchval(take_lead, self._schema):
                await asyncio.sleep(_CHECK_PERIOD)
            log.info("took the lead")
            self.leading = True
            async with supervised(self.leader_loops):
                # One message. A fetch first prepares, and a session that freezes after that never counts as idle.
                while await connection.execute("SELECT true"):
                    await asyncio.sleep(_CHECK_PERIOD)
        finally:
            self.leading = False
            connection.terminate()

    def _wake(self, key: str) -> None:
        for alarm in self._watchers.get(key, ()):
            alarm.ring()
