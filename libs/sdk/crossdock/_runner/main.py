"""The runner: claims an attempt, prepares it, runs its command and reports the end."""

from __future__ import annotations

import math
import os
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from crossdock import errors
from crossdock._api import Api, Record, new_id
from crossdock._checkpoints.saver import Saver
from crossdock._credentials import Credentials
from crossdock._runner import endings, process_tree
from crossdock._runner.endings import Ending, Warned, failure
from crossdock._runner.folder import AttemptFolder
from crossdock._runner.preparing import NotPrepared, Prepared, prepare, restore
from crossdock._runner.reporter import Reporter
from crossdock._runner.supervising import Event, Supervisor, next_event

NO_ROUTE = 83
"""The bootstrap's exit status for the same fault."""

_NEVER = 1e12


class Attempt:
    def __init__(self, api: Api, attempt_id: str, claimed: Record) -> None:
        self._api = api
        self._id = attempt_id
        self._claimed = claimed
        self._folder = AttemptFolder(os.environ["CROSSDOCK_WORK"])
        self._folder.create(claimed["task"])
        # A SimpleQueue, since a signal handler may put to it.
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._reporter = Reporter(api, attempt_id, self._folder, self._abort, self._yield)
        self._say = self._reporter.console.say
        self._saver = Saver(api, claimed["task"], self._folder.checkpoints, self._say, self._reporter.saved)
        self._limit_at = time.monotonic() + (claimed["time_limit"] or _NEVER)
        self._start_by = time.monotonic() + claimed["start_deadline"]

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._interrupt)
        self._reporter.start()
        if preamble := os.environ.pop("CROSSDOCK_PREAMBLE", ""):
            self._say(preamble)
        self._in_background(self._prepare)
        event = self._await_preparation()
        if isinstance(event, Prepared):
            ending = self._run_command(event)
        else:
            ending = event
            process_tree.end_descendants(0)
        failed = ending.failed and endings.diagnosed(ending.failed, self._reporter.console.recent_lines())
        if failed and not ending.interrupted:
            word = "Stopped" if failed["cause"] in ("preempted", "time_limit") else "Failed"
            self._say(f"{word}: {failed['message']}")
        self._reporter.end(ending.outcome, failed, ending.interrupted)

    def _in_background(self, work: Callable[[], Event]) -> None:
        """So that an abort is heard meanwhile."""

        def report() -> None:
            try:
                self._events.put(work())
            except NotPrepared as error:
                self._events.put(Ending("failed", error.failed))
            except Exception as error:
                self._reporter.console.feed("stderr", traceback.format_exc().encode(errors="replace"))
                self._events.put(Ending("failed", failure("runner", f"the runner itself failed: {error!r}")))

        threading.Thread(target=report, daemon=True).start()

    def _prepare(self) -> Prepared:
        prepared = prepare(self._api, self._id, self._claimed, self._folder, self._reporter)
        self._start_by = math.inf
        return restore(self._api, self._claimed["task"], prepared, self._folder, self._reporter)

    def _await_preparation(self) -> Prepared | Ending:
        while (event := next_event(self._events, min(self._start_by, self._limit_at))) is None:
            if time.monotonic() >= self._limit_at:
                return Ending("failed", endings.out_of_time(self._claimed["time_limit"]))
            if time.monotonic() >= self._start_by:
                return Ending("failed", endings.too_slow_to_start(self._reporter.stage or "code"))
        assert not isinstance(event, int), "there is no command yet to exit"
        return event.ending() if isinstance(event, Warned) else event

    def _run_command(self, prepared: Prepared) -> Ending:
        words, watcher = self._claimed["task"]["command"], prepared.watcher

        def exited(status: int) -> None:
            if watcher:
                watcher.stop()
            self._events.put(status)

        self._reporter.follower.search(prepared.cwd, self._claimed["task"]["metrics_dirs"])
        self._reporter.enter("run")
        try:
            command = process_tree.Command(
                words, prepared.cwd, prepared.env, self._reporter.console.feed, exited
            )
        except (OSError, ValueError) as error:
            message = f'cannot run "{words[0][:200]}": {getattr(error, "strerror", error)}'
            remedy = "The command runs with no shell, from the task's working directory and with its PATH."
            return Ending("failed", failure("exit_code", message, remedy, 127))
        self._saver.start()
        if watcher:
            watcher.start()
        supervisor = Supervisor(
            command, self._events, self._claimed, self._limit_at, self._folder, watcher, self._say
        )
        ending = supervisor.wait()
        if ending.outcome == "aborted" or not (watcher or prepared.output or self._folder.checkpoints.used()):
            return ending
        self._reporter.enter("finish")
        self._in_background(lambda: self._store_results(prepared, ending, supervisor.own_status()))
        # Past the grace too: only the cluster's kill or an abort is worth the last checkpoint.
        while not isinstance(event := self._events.get(), Ending):
            pass
        return event

    def _store_results(self, prepared: Prepared, ending: Ending, status: int | None) -> Ending:
        if prepared.watcher:
            prepared.watcher.finish(status)
        self._saver.finish()
        try:
            if prepared.output and ending.outcome == "completed":
                prepared.output.register(self._api, self._say)
        except errors.CrossdockError as error:
            cause = "lost" if isinstance(error, errors.Unavailable) else "no_output"
            return Ending("failed", failure(cause, error.message, error.remedy))
        return ending

    def _abort(self, grace: float) -> None:
        self._events.put(Ending("aborted", grace=grace))

    def _yield(self, grace: float, reason: str) -> None:
        self._events.put(Warned(endings.preempted(reason or "it was preempted"), time.monotonic() + grace))

    def _interrupt(self, number: int, _frame: object) -> None:
        failed = endings.preempted(f"its cluster sent {signal.Signals(number).name}")
        self._events.put(Warned(failed, time.monotonic() + self._claimed["grace"], interrupted=True))


def _execute() -> int:
    environ, attempt_id = os.environ, os.environ["CROSSDOCK_ATTEMPT_ID"]
    token = Path(environ.pop("CROSSDOCK_TOKEN_FILE")).read_text().strip()
    credentials = Credentials(environ["CROSSDOCK_URL"].rstrip("/"), token, environ.get("CROSSDOCK_CA_FILE"))
    api = Api(credentials, float(environ["CROSSDOCK_PATIENCE"]))
    claim = {"claimant": new_id(), "node": environ.get("CROSSDOCK_NODE") or os.uname().nodename}
    try:
        claimed = api.post("/attempts/{attempt_id}/claim", claim, attempt_id=attempt_id)
    except errors.Conflict as error:
        print(f"crossdock: nothing to do: {error}", file=sys.stderr)
        return 0
    Attempt(api, attempt_id, claimed).run()
    return 0


def main() -> None:
    # As a container's first process it would otherwise ignore SIGTERM until the attempt is claimed.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    try:
        status = _execute()
    except errors.CrossdockError as error:
        print(f"crossdock: {error}", file=sys.stderr)
        status = NO_ROUTE
    sys.stderr.flush()
    os._exit(status)  # The preparation's threads may still be at work.
