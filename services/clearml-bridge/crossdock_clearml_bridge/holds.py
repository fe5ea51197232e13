"""Ends that may yet be taken back.

`execute_remotely` says "completed", then "stopped", then enqueues the task; a pipeline that failed says "completed"
and then "failed". So only the sender is shown its end at once. The scheduler is told once nothing has followed, and
other processes that ask meanwhile wait for that, so that they see neither a passing status nor a stale one.
"""

import asyncio
import hashlib
import logging
import time
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from asyncpg import Record

from crossdock_chassis.database import Database
from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import Refusal, Unavailable
from crossdock_chassis.replicas import Replicas
from crossdock_chassis.sealing import Sealer, WrongKey
from crossdock_clearml_bridge.api import Api
from crossdock_proto.attempts import End, Outcome
from crossdock_proto.base import now
from crossdock_proto.tasks import Task

log = logging.getLogger(__name__)

_KEY = "held_ends"
_IDLE = 300
_LOOK_AGAIN = 0.1
_PASSING_ON = 2
_PUT = """
INSERT INTO held_ends VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (task_id) DO UPDATE SET (attempt_id, outcome, sealed_token, sender, held_at) = ($3, $4, $5, $6, now())
"""
_OF = "SELECT task_id, outcome, held_at FROM held_ends WHERE task_id = ANY ($1) AND sender = coalesce($2, sender)"
_OLDEST = (
    "SELECT *, extract(epoch FROM now() - held_at)::float AS age FROM held_ends ORDER BY held_at LIMIT 1"
)


class Held(NamedTuple):
    outcome: Outcome
    at: datetime

    def end(self) -> End:
        return End(outcome=self.outcome, age=max(0, (now() - self.at).total_seconds()))


class Holds:
    def __init__(self, database: Database, peers: Peers, sealer: Sealer, seconds: float) -> None:
        self._database = database
        self._peers = peers
        self._sealer = sealer
        self._seconds = seconds

    async def of(self, task_ids: Sequence[str], sender: str | None) -> dict[str, Held]:
        """For running tasks that the caller has been shown. With no `sender`, whoever sent them."""
        rows = await self._database.fetch(_OF, task_ids, sender and _hashed(sender)) if task_ids else []
        return {task_id: Held(Outcome(outcome), at) for task_id, outcome, at in rows}

    async def wait_for_others(self, sender: str, *, task_ids: Sequence[str] = (), team: str = "") -> None:
        """Until what others have sent so far, of those tasks or that team's, is passed on or taken back."""
        find = "SELECT task_id FROM held_ends WHERE (task_id = ANY ($1) OR team = $2) AND sender <> $3"
        deadline = time.monotonic() + self._seconds + _PASSING_ON
        while rows := await self._database.fetch(find, task_ids, team, _hashed(sender)):
            if time.monotonic() > deadline:
                return
            task_ids, team = [row["task_id"] for row in rows], ""
            await asyncio.sleep(_LOOK_AGAIN)

    async def put(self, task: Task, outcome: Outcome, attempt_token: str, sender: str) -> None:
        attempt_id = task.attempts[-1].id
        sealed = self._sealer.seal(task.team, attempt_id, attempt_token)
        async with self._database.transaction() as tx:
            await tx.execute(_PUT, task.id, task.team, attempt_id, outcome, sealed, _hashed(sender))
            tx.notify(_KEY)

    async def drop(self, task_id: str) -> None:
        await self._database.execute("DELETE FROM held_ends WHERE task_id = $1", task_id)

    async def keep_passing_on(self, replicas: Replicas) -> None:
        listening_since = time.monotonic()
        while True:
            with replicas.watch(_KEY) as added:
                row = await self._database.fetchrow(_OLDEST)
                # A client's silence counts only while the bridge was there to hear.
                left = self._seconds - min(row["age"], time.monotonic() - listening_since) if row else _IDLE
                if row and left <= 0:
                    await self._pass_on(row)
                else:
                    await added.wait(left)

    async def _pass_on(self, row: Record) -> None:
        end = End(outcome=row["outcome"], age=row["age"])
        try:
            token = self._sealer.open(row["team"], row["attempt_id"], row["sealed_token"])
            await Api(self._peers, token).send("POST", f"/attempts/{row['attempt_id']}/end", end)
        except (Refusal, WrongKey) as error:
            if type(error) is Unavailable:
                raise
            log.warning("the end of task %s was not passed on: %r", row["task_id"], error)
        done = "DELETE FROM held_ends WHERE task_id = $1 AND held_at = $2"
        await self._database.execute(done, row["task_id"], row["held_at"])


def _hashed(sender: str) -> bytes:
    return hashlib.sha256(sender.encode()).digest()
