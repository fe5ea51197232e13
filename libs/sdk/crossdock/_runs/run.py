"""What a pipeline and a sweep have in common once they have started: waiting for them, and stopping them."""

from __future__ import annotations

import sys
import time
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from crossdock import _launched
from crossdock._api import Api, Record, default_api
from crossdock._runs.room import Room, starting
from crossdock._task_record import LONG_POLL, OUTAGE_PATIENCE
from crossdock.errors import Invalid, UnexpectedStatus

LEAST_GAP = 0.25
"""Seconds between two looks, so that following a busy run costs the server little."""
_NEWS_AFTER = 2
"""Seconds for which a wait must last before it is worth a line."""


class Run:
    _noun: ClassVar[str]
    _members: ClassVar[str]
    """The field that lists its steps or trials."""
    _key: ClassVar[str]
    """The field that tells those apart."""

    _record: Record | None = None
    _room: Room | None = None

    @property
    def record(self) -> Record:
        """As the API last gave it."""
        if self._record is None:
            raise Invalid(f"the {self._noun} has not been started", "Call `start` first.")
        return self._record

    @property
    def id(self) -> str:
        return str(self.record["id"])

    @property
    def status(self) -> str:
        """`running`, `completed`, `failed` or `aborted`, asked for anew."""
        record = self.reload()
        self._consider_room(record[self._members])  # A loop that asks this is waiting too.
        return str(record["status"])

    def reload(self) -> Record:
        self._record = self._fetch(default_api(), self.id, 0, 0)
        return self._record

    def wait(
        self, timeout: float | None = None, *, raise_on_failure: bool = True, quiet: bool = False
    ) -> bool:
        """Wait for its end, and tell its progress on standard error. True if it completed.

        Otherwise it raises `UnexpectedStatus` with the cause, so that a script in CI fails with it. After `timeout`
        seconds it raises `TimeoutError`, and the work goes on. In a task that holds room which the work needs, it
        gives the room up, and the script is run again once the work has ended.
        """
        left = float("inf") if timeout is None else timeout
        api, deadline, asked_at = default_api(), time.monotonic() + left, 0.0
        record = self._record = self._fetch(api, self.id, 0, 0, min(OUTAGE_PATIENCE, left))
        members = {each[self._key]: each for each in record[self._members]}
        narrator = _Narrator(self, quiet)
        while True:
            looks = [narrator.tell(members), self._consider_room(list(members.values()))]
            if record["ended_at"]:
                break
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"{self._noun} {self.id} is still running after {timeout:g} s")
            time.sleep(max(0, min(left, asked_at + LEAST_GAP - time.monotonic())))
            asked_at = time.monotonic()
            pause = min(LONG_POLL, left, *(each for each in looks if each is not None))
            record = self._fetch(api, self.id, record["version"], round(pause, 3), min(OUTAGE_PATIENCE, left))
            members.update({each[self._key]: each for each in record[self._members]})
            self._record = {**record, self._members: list(members.values())}
        if record.get("warning") and not quiet:
            say(f"warning: {record['warning']}")
        if record["status"] != "completed" and raise_on_failure:
            raise UnexpectedStatus(self._explanation())
        return bool(record["status"] == "completed")

    def abort(self, reason: str = "") -> None:
        """It is `running` until its tasks have stopped."""
        raise NotImplementedError

    def _fetch(self, api: Api, run_id: str, after: int, wait: float, patience: float | None = None) -> Record:
        raise NotImplementedError

    def _give_room(self, api: Api) -> None:
        raise NotImplementedError

    def _describe(self, member: Record) -> str:
        raise NotImplementedError

    def _consider_room(self, members: list[Record]) -> float | None:
        api = default_api()
        self._room = self._room or Room(api, self._noun, lambda: self._give_room(api))
        return self._room.consider(members)

    def _starting(self, name: str | None) -> AbstractContextManager[str]:
        """Gives the id for a new one."""
        return starting(self._noun, name, lambda run_id: self._fetch(default_api(), run_id, 0, 0))

    def _explanation(self) -> str:
        record = self.record
        return f'{self._noun} "{record["name"]}" ({self.id[:8]}) {record["status"]}: {record["reason"]}'

    def _announce(self) -> None:
        noun = self._noun
        say(f'{noun} "{self.record["name"]}" is {self.id}. See it: crossdock {noun} show {self.id[:8]}')
        if (
            not _launched.by_a_launcher()
        ):  # A node may know the gateway by an address that no browser reaches.
            say(f"its page is {default_api().ui_address(noun, self.id)}")

    def _require_unstarted(self) -> None:
        if self._record is not None:
            raise Invalid(f"the {self._noun} has been started, as {self.id}", "Make another.")


def say(line: str) -> None:
    """Users' text never reaches the terminal as control codes."""
    print(
        "crossdock:",
        "".join(each if each.isprintable() else "?" for each in line),
        file=sys.stderr,
        flush=True,
    )


class _Narrator:
    def __init__(self, run: Run, quiet: bool) -> None:
        self._run = run
        self._quiet = quiet
        self._told: dict[Any, Record] = {}
        self._lines: dict[Any, str] = {}
        self._since: dict[Any, float] = {}

    def tell(self, members: dict[Any, Record]) -> float | None:
        """Returns the seconds until a wait becomes news."""
        at, soonest = time.monotonic(), None
        for key, member in {} if self._quiet else members.items():
            if self._told.get(key) is member:
                continue
            if member["status"] in ("queued", "pending"):
                if (left := self._since.setdefault(key, at) + _NEWS_AFTER - at) > 0:
                    soonest = min(left, soonest or left)
                    continue
            else:
                self._since.pop(key, None)
            line, self._told[key] = self._run._describe(member), member
            if line != self._lines.get(key) and (member["status"] != "waiting" or member["reason"]):
                say(line)
            self._lines[key] = line
        return soonest
