"""The runner: claims an attempt, prepares it, runs its command and reports the end."""

from __future__ import annotations

import os
import queue
import signal
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import NamedTuple, Union

from crossdock import errors
from crossdock._api import Api, Record, new_id
from crossdock._credentials import Credentials
from crossdock._runner import process_tree
from crossdock._runner.folder import AttemptFolder
from crossdock._runner.preparing import NotPrepared, Prepared, prepare
from crossdock._runner.reporter import Reporter, failure

NO_ROUTE = 83
"""The bootstrap's exit status for the same fault."""

_OWN_GRACE = 10
_INTERRUPTED_GRACE = 3
"""The cluster's SIGKILL follows its SIGTERM within seconds, and the last lines should get out first."""
_LEFTOVER_GRACE = 2
_SIGNAL_SKEW = 1


class Ending(NamedTuple):
    outcome: str
    failed: Record | None = None
    grace: float = _LEFTOVER_GRACE
    interrupted: bool = False


Event = Union[Ending, Prepared, int]
"""An end that is imposed, the preparation's result, or the command's exit status."""


class Attempt:
    def __init__(self, api: Api, attempt_id: str, claimed: Record) -> None:
        self._api = api
        self._id = attempt_id
        self._claimed = claimed
        self._folder = AttemptFolder(os.environ["CROSSDOCK_WORK"])
        self._folder.create(claimed["task"])
        # A SimpleQueue, since a signal handler may put to it.
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._reporter = Reporter(api, attempt_id, self._folder, self._abort)
        self._deadline = claimed["time_limit"] and time.monotonic() + claimed["time_limit"]

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._interrupt)
        self._reporter.start()
        if preamble := os.environ.pop("CROSSDOCK_PREAMBLE", ""):
            self._reporter.console.say(preamble)
        threading.Thread(target=self._prepare, daemon=True).start()
        event = self._next_event()
        if isinstance(event, Prepared):
            ending = self._run_command(event)
        else:
            assert isinstance(event, Ending), "there is no command yet to exit"
            ending = event
            process_tree.end_descendants(0)
        if ending.failed and not ending.interrupted:
            self._reporter.console.say(f"Failed: {ending.failed['message']}")
        self._reporter.end(ending.outcome, ending.failed, ending.interrupted)

    def _prepare(self) -> None:
        try:
            self._events.put(prepare(self._api, self._id, self._claimed, self._folder, self._reporter))
        except NotPrepared as error:
            self._events.put(Ending("failed", error.failed))
        except Exception as error:
            self._reporter.console.feed("stderr", traceback.format_exc().encode(errors="replace"))
            self._events.put(Ending("failed", failure("runner", f"the runner itself failed: {error!r}")))

    def _run_command(self, prepared: Prepared) -> Ending:
        words = self._claimed["task"]["command"]
        self._reporter.enter("run")
        try:
            command = process_tree.Command(words, *prepared, self._reporter.console.feed, self._events.put)
        except (OSError, ValueError) as error:
            message = f'cannot run "{words[0][:200]}": {getattr(error, "strerror", error)}'
            remedy = "The command runs with no shell, from the task's working directory and with its PATH."
            return Ending("failed", failure("exit_code", message, remedy, 127))
        event = self._next_event()
        if isinstance(event, int):
            event = self._after_exit(event)
        assert isinstance(event, Ending), "the preparation is over"
        command.end(event.grace)
        return event

    def _after_exit(self, status: int) -> Event:
        # Slurm signals the command and the runner together, so ours may be a moment behind.
        patience = _SIGNAL_SKEW if status in (-signal.SIGTERM, 128 + signal.SIGTERM) else 0
        try:
            return self._events.get(timeout=patience)
        except queue.Empty:
            return Ending("failed", _exit_failure(status)) if status else Ending("completed")

    def _next_event(self) -> Event:
        try:
            return self._events.get(
                timeout=max(0, self._deadline - time.monotonic()) if self._deadline else None
            )
        except queue.Empty:
            message = f"it reached its time limit of {self._claimed['time_limit']:g} s"
            return Ending("failed", failure("time_limit", message, "Ask for more with --time."), _OWN_GRACE)

    def _abort(self, grace: float) -> None:
        self._events.put(Ending("aborted", grace=grace))

    def _interrupt(self, number: int, _frame: object) -> None:
        message = f"the runner got {signal.Signals(number).name}"
        self._events.put(Ending("failed", failure("lost", message), _INTERRUPTED_GRACE, interrupted=True))


def _exit_failure(status: int) -> Record:
    if status > 0:
        return failure(
            "exit_code", f"the command exited with status {status}", "Read its last lines.", status
        )
    killed = (
        "It may have run out of memory: ask for more with --memory." if status == -signal.SIGKILL else None
    )
    return failure(
        "exit_code",
        f"the command was killed by signal {-status} ({signal.strsignal(-status)})",
        killed,
        128 - status,
    )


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
