"""A script that starts a pipeline or a sweep may itself be a task. It must neither start it twice nor be in its way."""

from __future__ import annotations

import hashlib
import itertools
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from crossdock._api import Api, Record, new_id
from crossdock._runner.folder import AttemptFolder
from crossdock.errors import Conflict, NotFound, Unavailable

_PATIENCE = 3
"""Seconds for which work may wait for room while none of it runs."""
_CLUSTER_PATIENCE = 60
"""The same once it waits for a cluster, which may only be slow."""
_ROOM = {"capacity", "limit", "user_limit", "guarantee"}


def _own_task() -> tuple[AttemptFolder, Record] | None:
    """None on the user's own machine."""
    folder = AttemptFolder.of_this_process()
    task = folder and folder.task()
    return (
        (folder, task) if folder and task and task["attempts"] and task["attempts"][-1]["cluster"] else None
    )


def run_id(*names: str) -> str:
    """In a task, the Nth run of these names has the same id in every attempt, so a later attempt finds it again."""
    if (own := _own_task()) is None:
        return new_id()
    folder, task = own
    folder.runs.mkdir(exist_ok=True)
    for number in itertools.count():
        # The task's span lasts from its enqueue to its end.
        chosen = hashlib.sha256(repr((task["traceparent"], names, number)).encode()).hexdigest()[:32]
        with suppress(FileExistsError):
            (folder.runs / chosen).touch(exist_ok=False)
            break
    return chosen


class Room:
    """The room that this process's task holds while it waits."""

    def __init__(self, api: Api, noun: str, give_up: Callable[[], None]) -> None:
        own = _own_task()
        self._task = own[1] if own else None
        self._api = api
        self._noun = noun
        self._give_up = give_up
        self._stuck_since: float | None = None
        self._asked_at = 0.0

    def consider(self, members: Sequence[Record]) -> float | None:
        """Gives it up if the steps or trials may be waiting for it. Returns the seconds until the next look."""
        waiting = [each for each in members if each["status"] in ("queued", "pending")]
        if self._task is None or not waiting or any(each["status"] == "running" for each in members):
            self._stuck_since = None
            return None
        at = time.monotonic()
        self._stuck_since = self._stuck_since or at
        if (left := max(self._stuck_since, self._asked_at) + _PATIENCE - at) > 0:
            return left
        self._asked_at = at
        with suppress(NotFound, Unavailable):
            if any(self._in_the_way_of(each, self._task, at - self._stuck_since) for each in waiting[:10]):
                if not self._task["requeue"]:
                    raise Conflict(
                        f"the {self._noun} waits for room, which this task may be holding, and the task cannot "
                        "give it up since it must never run twice",
                        f"The {self._noun} goes on. Send the task without --no-requeue, or do not wait in it.",
                    )
                self._give_up()
        return _PATIENCE

    def _in_the_way_of(self, member: Record, own: Record, waited: float) -> bool:
        task_id, cluster = member["task_id"], own["attempts"][-1]["cluster"]
        if member.get("endpoint_id"):
            replicas = self._api.get("/endpoints/{endpoint_id}", endpoint_id=member["endpoint_id"])[
                "replicas"
            ]
            task_id = replicas[-1]["task_id"] if replicas else None
        if task_id is None:
            return False
        why = self._api.get("/tasks/{task_id}/why", task_id=task_id)
        if why["status"] == "pending":
            return waited >= _CLUSTER_PATIENCE and why["cluster"] == cluster and not why["stage"]
        # With no place in line it is paused itself, for work of its own that waits.
        return why["status"] == "queued" and (why["place"] is None or bool(_ROOM & set(why["obstacles"])))
