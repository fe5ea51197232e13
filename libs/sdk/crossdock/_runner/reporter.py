"""All that an attempt tells Crossdock while it lasts, from threads, so that its command never waits."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

from crossdock import errors
from crossdock._api import Api, Record
from crossdock._automatic.follower import Follower
from crossdock._machine.sampler import Sampler
from crossdock._parameters.ledger import LEDGER
from crossdock._runner.endings import failure
from crossdock._runner.folder import AttemptFolder
from crossdock._tracking.console import Console
from crossdock._tracking.shipper import Shipper
from crossdock._tracking.spool import Spool

_LONG_POLL = 50
"""Seconds. Under the minute after which many proxies give up."""
_PROGRESS_PERIOD = 0.5
_GATHER_TIME = 0.2
"""With a warm cache the stages pass within this, and one report tells of them all."""
_RETRY_PERIOD = 1


class Reporter:
    """Used by the runner on a node, and by `Task.init` on the user's own machine."""

    def __init__(
        self,
        api: Api,
        attempt_id: str,
        folder: AttemptFolder,
        on_stop: Callable[[float], None],
        on_yield: Callable[[float, str], None] | None = None,
    ) -> None:
        """If Crossdock wants the attempt to stop, another thread calls `on_stop` with the seconds of grace.

        If it is preempted, `on_yield` is called once, with those and the reason.
        """
        self.stage: str | None = None
        self.spool = Spool(folder.spool)
        self.console = Console(self.spool, [api.credentials.token])
        self.follower = Follower(folder, self.spool, self.console.say)
        self._sampler = Sampler(folder.notes, self.spool, self.console.say)
        LEDGER.share_secrets(self.console.add_secrets)
        self.shipped = False
        """Whether all of the spool has been stored."""
        self.out_of_reach = False
        """Whether Crossdock did not answer the last heartbeat."""
        self._api = api
        self._attempt_id = attempt_id
        self._folder = folder
        self._on_stop = on_stop
        self._on_yield = on_yield
        self._checkpoint: tuple[int, float] | None = None
        self._warning: tuple[str, float] | None = None
        self._shipper = Shipper(api, attempt_id, folder.spool)
        self._stages: dict[str, float] = {}
        self._findings: Record = {}
        self._news = threading.Event()
        self._over = False

    def start(self, with_status: bool = True) -> None:
        """Of several nodes, all send their output, and only the first the attempt's status."""
        self._shipper.start()
        for work in (self._heartbeat, self._report_progress) if with_status else ():
            threading.Thread(target=work, name="crossdock-reporter", daemon=True).start()

    def enter(self, stage: str) -> None:
        if stage != self.stage:
            self.stage, self._stages = stage, {**self._stages, stage: time.monotonic()}
            self._news.set()
            if stage == "run":  # Only by now has the runner taken on the task's variables.
                self.follower.start()
                self._sampler.start()

    def saved(self, step: int, age: float) -> None:
        """A checkpoint is whole, `age` seconds after it was handed over."""
        self._checkpoint = (step, time.monotonic() - age)
        self._news.set()

    def warned(self, reason: str, by: float) -> None:
        """The command is stopped at `by`, on the monotonic clock."""
        self._warning = (reason[:1000], by)
        self._news.set()

    def found(self, **findings: Any) -> None:
        """Fields of a Progress."""
        self._findings = {**self._findings, **findings}
        self._news.set()

    def ship_rest(self) -> bool:
        self._over = True
        self.enter("finish")
        self._sampler.stop()
        self.follower.finish()
        self.console.close()
        self.shipped = self._shipper.finish(self._api.patience)
        return self.shipped

    def end(self, outcome: str, failed: Record | None = None, interrupted: bool = False) -> None:
        """Ship the rest, then report the end. Raises if Crossdock is out of reach for the attempt's patience."""
        deadline = time.monotonic() + self._api.patience
        if not self.ship_rest() and outcome == "completed":
            message = f"the command ended well, but its output could not all be sent: {self._shipper.problem}"
            outcome, failed = (
                "failed",
                failure("lost", message, "Raise the task's `patience`, and run it again."),
            )
        if failed:
            words = {
                name: failed[name] and self.console.mask(failed[name])[:4000]
                for name in ("message", "remedy")
            }
            failed = {**failed, **words, "last_lines": failed.get("last_lines") or self.console.last_lines()}
        end = {"outcome": outcome, "failure": failed, "interrupted": interrupted}
        while True:
            try:
                # Made again for each try, since the ages in it grow.
                return self._send("end", end)
            except errors.Unavailable:
                if time.monotonic() > deadline:
                    raise
            time.sleep(_RETRY_PERIOD)

    def _send(self, what: str, extra: Record) -> None:
        checkpoint, warning, now = self._checkpoint, self._warning, time.monotonic()
        body = {
            "checkpoint": checkpoint and {"step": checkpoint[0], "age": now - checkpoint[1]},
            "warning": warning and {"reason": warning[0], "left": max(0, warning[1] - now)},
            "stages": [{"stage": stage, "age": now - began} for stage, began in self._stages.items()],
            **extra,
        }
        try:
            self._post(
                what, {**body, **self._findings, "parameters": self._masked(self._folder.parameters())}
            )
        except errors.Invalid as error:  # What it found is over a limit. Its status matters more.
            self.console.say(f"The parameters and versions were not recorded: {error.message}")
            self._post(what, body)

    def _post(self, what: str, body: Record) -> None:
        if what == "end":
            self._api.post("/attempts/{attempt_id}/end", body, attempt_id=self._attempt_id, patience=0)
        else:
            self._api.post("/attempts/{attempt_id}/progress", body, attempt_id=self._attempt_id, patience=0)

    def _masked(self, parameters: Record) -> Record:
        for section in parameters.values():
            for parameter in section.values():
                for field in ("value", "description"):
                    parameter[field] = parameter.get(field) and self.console.mask(parameter[field])
        return parameters

    def _report_progress(self) -> None:
        stamp = self._folder.parameters_stamp()
        while not self._over:
            if news := self._news.wait(_PROGRESS_PERIOD):
                time.sleep(_GATHER_TIME)
            self._news.clear()
            before, stamp = stamp, self._folder.parameters_stamp()
            try:
                if (news or stamp != before) and not self._over:
                    self._send("progress", {})
            except errors.Unavailable:
                time.sleep(_RETRY_PERIOD)
                self._news.set()
            except errors.CrossdockError:
                return  # The attempt is over, which the heartbeat acts on; or else `end` says it all again.

    def _heartbeat(self) -> None:
        while not self._over:
            try:
                wanted = self._api.get(
                    "/attempts/{attempt_id}/wanted",
                    attempt_id=self._attempt_id,
                    query={"wait": _LONG_POLL},
                    timeout=_LONG_POLL + 15,
                    patience=0,
                )
            except errors.CrossdockError as error:
                self.out_of_reach = isinstance(error, errors.Unavailable)
                time.sleep(_RETRY_PERIOD)
                continue
            self.out_of_reach = False
            if wanted["state"] == "stop" and not self._over:
                return self._on_stop(wanted["grace"])
            if wanted["state"] == "yield":
                if on_yield := self._on_yield:
                    self._on_yield = None
                    on_yield(wanted["grace"], wanted["reason"])
                time.sleep(_RETRY_PERIOD)  # The poll may now answer at once, and an abort can still follow.
        return None
