"""The runner's ear for sessions. Until someone calls, it is one thread in one long poll."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from crossdock import errors

if TYPE_CHECKING:
    from crossdock._access.serving import Served
    from crossdock._api import Api, Record

GUESTS: set[int] = set()
"""The runner's children that hold terminals. They and their descendants are no part of the task's command."""

_HEAD_START = 0.3
"""Seconds that the command has to itself. A shorter one costs the gateway nothing."""
LONG_POLL = 50
_RETRY_PERIOD = 5
_PARTING_TIME = 3


class Place(NamedTuple):
    """Where a session leads."""

    node_rank: int
    cwd: Path
    env: Mapping[str, str]


class Calls:
    def __init__(self, api: Api, attempt_id: str, place: Place, say: Callable[[str], None]) -> None:
        self._api = api
        self._attempt_id = attempt_id
        self._place = place
        self._say = say
        self._served: list[Served] = []
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def stop(self) -> None:
        """Closes the sessions, with a moment for their last output."""
        with self._lock:
            self._stopped.set()
        deadline = time.monotonic() + _PARTING_TIME
        for served in self._served:
            served.stop()
        for served in self._served:
            served.join(max(0, deadline - time.monotonic()))

    def listen(self) -> None:
        pause = _HEAD_START
        while not self._stopped.wait(pause):
            try:
                for session in self._next_calls():
                    self._answer(session)
                pause = 0
            except errors.Conflict:
                pause = 0  # The caller gave up.
            except errors.CrossdockError:
                pause = _RETRY_PERIOD

    def _next_calls(self) -> list[Record]:
        page = self._api.get(
            "/attempts/{attempt_id}/calls",
            attempt_id=self._attempt_id,
            query={"node_rank": self._place.node_rank, "wait": LONG_POLL},
            timeout=LONG_POLL + 15,
            patience=0,
        )
        return list(page["items"])

    def _answer(self, session: Record) -> None:
        from crossdock._access.serving import Served

        answer = {"host": os.uname().nodename}
        self._api.post("/sessions/{session_id}/answer", answer, session_id=session["id"], patience=30)
        with self._lock:
            if not self._stopped.is_set():
                self._served = [each for each in self._served if each.is_alive()]
                self._served.append(Served(self._api, session, self._place, self._say))
                self._served[-1].start()


def start(
    api: Api, attempt_id: str, node_rank: int, cwd: Path, env: Mapping[str, str], say: Callable[[str], None]
) -> Calls:
    """Answer this node's calls from now on. `cwd` and `env` are the command's."""
    calls = Calls(api, attempt_id, Place(node_rank, cwd, env), say)
    threading.Thread(target=calls.listen, name="crossdock-calls", daemon=True).start()
    return calls
