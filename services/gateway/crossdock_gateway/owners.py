"""Holds a task's token to what its owner may do now. A leaver's task goes on, but starts nothing."""

import re
import time
from enum import StrEnum

from crossdock_chassis.batching import Batcher
from crossdock_chassis.database import Database
from crossdock_chassis.peers import Standings
from crossdock_chassis.problems import Forbidden, Unauthenticated
from crossdock_proto.identity import Identity
from crossdock_proto.routes import API

_MOST = 10_000
_AGE = 1
_RUNNERS_AGE = 30
"""Seconds for which an answer serves. Heartbeats and batches are most requests, and give nothing away."""

_PLACE = """
SELECT CASE
    WHEN EXISTS (SELECT FROM live_tokens WHERE team = $1 AND "user" = $2 AND operator) THEN 'member'
    WHEN role IS NULL THEN 'removed'
    WHEN from_groups AND good_until <= now() THEN 'suspended'
    WHEN role = 'viewer' THEN 'viewer'
    ELSE 'member'
END
FROM (VALUES ($1::text, $2::text)) AS owner (team, "user") LEFT JOIN members USING (team, "user")
LEFT JOIN accounts USING ("user")
"""
_OWN_RESULTS = (
    r"[A-Z]+ (attempts|sessions)/.*",
    r"(GET|PATCH) tasks/{task}",
    r"GET tasks/{task}/.*",
    r"POST tasks/{task}/(abort|datasets|checkpoints|checkpoints/parts)",
    r"DELETE tasks/{task}/checkpoints/[^/]+",
    r"(POST|PUT) files/(?!bundles/reads).*",
    r"POST (models|datasets|projects|stores/checks)",
    r"PATCH models/[^/]+",
    r"(PUT|POST) endpoints/[^/]+/replicas/{task}(/tls)?",
)
_READS = r"(GET|HEAD) .*|POST (files/bundles/reads|endpoints/[^/]+/chat|(pipelines|sweeps)/[^/]+/waiters)"


class Place(StrEnum):
    MEMBER = "member"
    VIEWER = "viewer"
    SUSPENDED = "suspended"
    REMOVED = "removed"


_WHY = {
    Place.VIEWER: 'is now a viewer of team "{}"',
    Place.SUSPENDED: 'must sign in to team "{}" again',
    Place.REMOVED: 'is no longer in team "{}"',
}


def check(task: Identity, place: Place, local: bool, request: str) -> None:
    """`request` is such as `POST tasks`. A run on its owner's machine can be kept alive for ever, so it keeps less."""
    why = f"the task's owner, {task.name}, {_WHY[place].format(task.team)}"
    if local and place == Place.REMOVED:
        raise Unauthenticated(why)
    if re.fullmatch("|".join(_OWN_RESULTS).format(task=task.task_id), request):
        return
    if not re.fullmatch(_READS, request) or (local and place == Place.SUSPENDED):
        raise Forbidden(f"{why}, so the task may only store its own results")


class Owners:
    def __init__(self, database: Database, standings: Standings) -> None:
        self._database = database
        self._standings = standings
        self._known: dict[tuple[str, str], tuple[float, Place]] = {}
        self._look_up = Batcher(self._places)

    async def require_right(self, caller: Identity, method: str, path: str) -> None:
        if not caller.attempt_id:
            return
        route = path.removeprefix(f"{API}/")
        place = await self._place(caller, _RUNNERS_AGE if route.startswith("attempts/") else _AGE)
        if place != Place.MEMBER:
            standing = await self._standings.of(caller.attempt_id, max_age=float("inf"))
            check(caller, place, standing.local, f"{method} {route}")

    async def _place(self, caller: Identity, max_age: float) -> Place:
        owner = caller.team, caller.name
        asked_at, place = self._known.get(owner, (0, None))
        if place is None or time.monotonic() - asked_at >= max_age:
            asked_at, place = time.monotonic(), await self._look_up(owner)
            if len(self._known) >= _MOST:
                self._known.clear()
            self._known[owner] = asked_at, place
        return place

    async def _places(self, owners: list[tuple[str, str]]) -> list[Place]:
        return [Place(row[0]) for row in await self._database.fetchmany(_PLACE, owners)]
