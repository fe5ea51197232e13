"""A script that starts a pipeline or a sweep may itself be a task. It must neither start it twice nor be in its way."""

from __future__ import annotations

import hashlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from crossdock._api import Api, Record, new_id
from crossdock._runner.folder import AttemptFolder
from crossdock.errors import Conflict, Invalid, NotFound, Unavailable

_PATIENCE = 3
"""Seconds for which work may wait for room while none of it runs."""
_CLUSTER_PATIENCE = 60
"""The same once it waits for a cluster, which may only be slow."""


def _own_task() -> tuple[AttemptFolder, Record] | None:
    """None on the user's own machine."""
    folder = AttemptFolder.of_this_process()
    task = folder and folder.task()
    return (
        (folder, task) if folder and task and task["attempts"] and task["attempts"][-1]["cluster"] else None
    )


def _run_id(noun: str, name: str | None, find: Callable[[str], Record]) -> str:
    """For a new run. In a task that runs again, it is that of the run which the earlier attempt started here.

    A task's runs are numbered. One with the same name is preferred, but a name may hold the time of day.
    """
    if (own := _own_task()) is None:
        return new_id()
    folder, task = own
    folder.runs.mkdir(exist_ok=True)
    # The task's span lasts from its enqueue to its end.
    ids = (
        hashlib.sha256(f"{task['traceparent']} {noun} {n}".encode()).hexdigest()[:32]
        for n in itertools.count()
    )
    earlier = {}
    for chosen in ids:
        if not (folder.runs / chosen).exists():
            try:
                earlier[chosen] = find(chosen)["name"]
            except NotFound:
                break
    for candidate in itertools.chain(sorted(earlier, key=lambda each: earlier[each] != name), [chosen], ids):
        with suppress(FileExistsError):  # Another process of this attempt has just taken it.
            (folder.runs / candidate).touch(exist_ok=False)
            break
    return candidate


@contextmanager
def starting(noun: str, name: str | None, find: Callable[[str], Record]) -> Iterator[str]:
    """A run that is refused gives its number back, so that the numbers have no gap."""
    chosen = _run_id(noun, name, find)
    try:
        yield chosen
    except (Invalid, NotFound):
        if own := _own_task():
            (own[0].runs / chosen).unlink()
        raise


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
        """Gives it up if the steps or trials are waiting for it. Returns the seconds until the next look."""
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
                        f"the {self._noun} waits for room, which this task is holding, and the task cannot "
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
        # One that is paused itself has work of its own that waits.
        return own["id"] in why["held_by"] or (why["reason"] or "").startswith("paused: ")
