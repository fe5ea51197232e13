"""Has each run with something to do take its next steps, apart from the others and outside any transaction.

A review asks other services, so one that waits for a service that is down holds up neither events nor other runs.
It may be cut short at any point and is then repeated, so all that it does must be safe to repeat.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from crossdock_chassis.database import DATABASE_DOWN, Database, Transaction
from crossdock_chassis.loops import Alarm, cancel
from crossdock_chassis.problems import NotFound, Unavailable
from crossdock_chassis.replicas import Replicas

log = logging.getLogger(__name__)

Review = Callable[[str], Awaitable[float | None]]
"""Takes a run's id. Returns the seconds after which it wants another review even with no news."""

OUTAGE_PAUSE = 1

_KEY = "reviews"
_AT_ONCE = 32
_ERROR_PAUSE = 5
_LONGEST_SLEEP = 60
_REQUEST = """
INSERT INTO reviews (kind, run_id) VALUES ($1, $2)
ON CONFLICT (kind, run_id) DO UPDATE SET at = least(reviews.at, excluded.at), stamp = excluded.stamp
"""
_NEXT = """
SELECT kind, run_id, stamp, date_part('epoch', at - clock_timestamp()) AS wait FROM reviews ORDER BY at LIMIT $1
"""
_DONE = "DELETE FROM reviews WHERE kind = $1 AND run_id = $2 AND stamp = $3"
# A request that came meanwhile is due at once, behind those that have waited longer.
_AGAIN = """
UPDATE reviews SET at = clock_timestamp() + make_interval(secs => CASE WHEN stamp = $3 THEN $4::float8 ELSE 0 END)
WHERE kind = $1 AND run_id = $2
"""


def request(tx: Transaction, kind: str, run_id: str) -> None:
    """The run must be locked."""
    tx.defer(run_id, _REQUEST, kind, run_id)
    tx.notify(_KEY)


class Reviewer:
    def __init__(self, db: Database, replicas: Replicas, reviews: Mapping[str, Review]) -> None:
        self._db = db
        self._replicas = replicas
        self._reviews = reviews

    async def run(self) -> None:
        busy: dict[tuple[str, str], asyncio.Task[None]] = {}
        with self._replicas.watch(_KEY) as alarm:
            try:
                while True:
                    await alarm.wait(await self._begin_due(busy, alarm))
            finally:
                await cancel(busy.values())

    async def _begin_due(self, busy: dict[tuple[str, str], asyncio.Task[None]], alarm: Alarm) -> float:
        """Returns the seconds until the next is due."""

        def finished(key: tuple[str, str], _: object) -> None:
            del busy[key]
            alarm.ring()

        for kind, run_id, stamp, wait in await self._db.fetch(_NEXT, 2 * _AT_ONCE):
            if wait > 0:
                return float(min(wait, _LONGEST_SLEEP))
            if (kind, run_id) not in busy and len(busy) < _AT_ONCE:
                busy[kind, run_id] = asyncio.create_task(self._review(kind, run_id, stamp))
                busy[kind, run_id].add_done_callback(partial(finished, (kind, run_id)))
        return _LONGEST_SLEEP

    async def _review(self, kind: str, run_id: str, stamp: int) -> None:
        try:
            pause = await self._reviews[kind](run_id)
        except NotFound:  # It has ended, and been deleted.
            pause = None
        except (Unavailable, *DATABASE_DOWN) as error:
            log.warning("a %s waits: %s", kind, error, extra={"run_id": run_id})
            pause = OUTAGE_PAUSE
        except Exception:
            log.exception("a review failed and will be repeated", extra={"run_id": run_id})
            pause = _ERROR_PAUSE
        try:
            if pause is not None or await self._db.execute(_DONE, kind, run_id, stamp) == "DELETE 0":
                await self._db.execute(_AGAIN, kind, run_id, stamp, pause or 0)
        except DATABASE_DOWN:
            await asyncio.sleep(OUTAGE_PAUSE)
