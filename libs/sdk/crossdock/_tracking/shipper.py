"""Sends a spool folder's batches to Crossdock, one at a time, each until it is stored."""

from __future__ import annotations

import threading
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from crossdock import _ranks, errors
from crossdock._tracking.batches import Batch, Batches
from crossdock._tracking.records import BATCH_TYPE, MAX_PAUSE, PAUSE_HEADER, Lines, encode
from crossdock._tracking.spool import bell, now, spools_of

if TYPE_CHECKING:
    from crossdock._api import Api

_POLL_PERIOD = 0.5
"""For scalars, and other processes' writes. Lines written in this process are shipped at once."""
_GAP = 0.05
"""Between batches, so that a chatty task sends few."""
_LONGEST_PAUSE = 2.0
_TRIES = 5
_FOR_GOOD = (errors.NotLoggedIn, errors.Forbidden, errors.Conflict)
_PROBE = Batch(0, zlib.compress(b""), more=True)
"""Numbers start at 1, so this counts as a repeat and changes nothing."""


def pause_in(headers: Mapping[str, str]) -> float:
    try:
        return min(MAX_PAUSE, max(_GAP, float(headers.get(PAUSE_HEADER, 0))))
    except ValueError:
        return _GAP


class Shipper:
    def __init__(self, api: Api, attempt_id: str, folder: Path) -> None:
        self.problem: Exception | None = None
        """Why the latest try failed, if it did."""
        self._api = api
        self._attempt_id = attempt_id
        self._origin = {"node": _ranks.node(), "nodes": _ranks.nodes()}
        self._folder = Path(folder)
        self._batches = Batches(self._folder)
        self._bell = bell(self._folder)
        self._ending = threading.Event()
        self._finished = False
        self._gap = _GAP
        self._thread = threading.Thread(target=self._run, name="crossdock-shipper", daemon=True)

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def finish(self, patience: float) -> bool:
        """Ship all that is left and mark the end. False if that took too long or the token is refused.

        What is not shipped stays in the folder, for another call or another shipper.
        """
        for spool in spools_of(self._folder):
            spool.flush()
        self._ending.set()
        self._bell.set()
        self.start()
        self._thread.join(min(patience, threading.TIMEOUT_MAX))
        return self._finished

    def _run(self) -> None:
        resumed = False
        while True:
            self._bell.clear()
            ending = self._ending.is_set()
            try:
                batch = self._batches.cut(ending=ending) if resumed else self._batches.resume()
            except OSError as error:
                self.problem = error
                self._bell.wait(_POLL_PERIOD)
                continue
            if batch:
                last = ending and not batch.more
                if not self._deliver(batch, last):
                    return
                self._batches.drop()
                if last:
                    self._finished = True
                    return
            if resumed and not (batch and batch.more):
                if batch:
                    self._ending.wait(self._gap)
                if not self._ending.is_set():
                    self._bell.wait(_POLL_PERIOD)
            resumed = True

    def _deliver(self, batch: Batch, last: bool) -> bool:
        """False if Crossdock will take nothing more from this attempt."""
        pause, refusals, route_works = 0.05, 0, False
        while problem := self._send(batch, last):
            self.problem = problem
            refusals = 0 if isinstance(problem, errors.Unavailable) else refusals + 1
            if refusals >= _TRIES and isinstance(problem, _FOR_GOOD) and self._ending.is_set():
                return False
            # The batch is at fault only if it fails between two probes that get through.
            route_worked, route_works = route_works, refusals >= _TRIES and not self._send(_PROBE, False)
            if route_worked and route_works:
                batch, refusals = self._set_aside(batch, problem), 0
            if self._ending.is_set():
                time.sleep(pause)
            else:
                self._ending.wait(pause)
            pause = 0.05 if route_works else min(pause * 2, _LONGEST_PAUSE)
        self.problem = None
        return True

    def _send(self, batch: Batch, last: bool) -> errors.CrossdockError | None:
        label = {"source": self._batches.source, "number": batch.number, "last": str(last).lower()}
        try:
            answer = self._api.request(
                "POST",
                "/attempts/{attempt_id}/batches",
                attempt_id=self._attempt_id,
                query={**label, **self._origin},
                headers={"Content-Type": BATCH_TYPE},
                data=batch.body,
                patience=0,
            )
        except errors.CrossdockError as error:
            return error
        except OSError as error:
            return errors.Unavailable(f"the batch could not be sent ({error})")
        self._gap = pause_in(answer.headers)
        return None

    def _set_aside(self, batch: Batch, problem: errors.CrossdockError) -> Batch:
        """Keeps the batch in a file, and gives one that says so to send in its place."""
        path = self._folder / f"refused-{batch.number}.batch"
        text = (
            f"Batch {batch.number} of this task's scalars and console was refused: {problem.message[:500]}."
        )
        with suppress(OSError):
            path.write_bytes(batch.body)
            text += f" It was put in {path}."
        return batch._replace(body=zlib.compress(encode(Lines("crossdock", text, "\n", now()))))
