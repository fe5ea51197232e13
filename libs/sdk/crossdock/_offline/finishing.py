"""Ends a run on the user's own machine. Its folder goes only if Crossdock has all of it."""

from __future__ import annotations

import shlex
import time
from contextlib import suppress

from crossdock._api import Api, Record
from crossdock._offline import folder
from crossdock._offline.run_api import RunApi, because, say
from crossdock._runner.endings import failure
from crossdock._runner.reporter import Reporter
from crossdock._tracking.console import Console
from crossdock.errors import CrossdockError

_PATIENCE = 2
_ANSWER_TIMEOUT = 5


def finish(api: RunApi, reporter: Reporter, outcome: str, failed: Record | None) -> None:
    run, api.ending = api.run, True
    reporter.console.close()
    run.note("end", {"outcome": outcome, "failure": _told(failed, reporter.console), "time": time.time()})
    why = ""
    try:
        if _report(api, reporter, outcome, failed) or _upload(api):
            return folder.remove(run.path)
    except CrossdockError as error:
        why = because(error)
    except (KeyboardInterrupt, RuntimeError):  # Some Pythons start no thread once they are ending.
        pass
    name = run.id[:8] if run.path.parent == folder.home() else shlex.quote(str(run.path))
    return say(f"{why}this run is kept in {run.path}. Send it with: crossdock offline upload {name}")


def _told(failed: Record | None, console: Console) -> Record | None:
    if failed is None:
        return None
    return {**failed, "message": console.mask(failed["message"])[:4000], "last_lines": console.last_lines()}


def _report(api: RunApi, reporter: Reporter, outcome: str, failed: Record | None) -> bool:
    """The ordinary way, for a run that was never cut off. For another it only stops the reporter's work."""
    if api.run.cut_off:
        api.closed, api.patience = True, 0
    try:
        reporter.end(outcome, failed)
        return reporter.shipped
    except CrossdockError:
        if not api.closed:
            raise
        return False
    finally:
        api.closed = True
        api.run.release()


def _upload(api: RunApi) -> bool:
    """For a run that was cut off, in case that is over."""
    from crossdock._offline.uploading import send

    if api.user is None or api.run.offline or not api.run.cut_off:
        return False
    user = Api(api.user.credentials, _PATIENCE)
    user.transport = api.transport
    user.get("/tasks/{task_id}/state", task_id=api.run.id, patience=0, timeout=_ANSWER_TIMEOUT)
    say("Sending what was kept. Ctrl-C leaves it for later.")
    try:
        send(user, api.run)
    except CrossdockError as error:
        _give_up(api, error)
        raise
    return True


def _give_up(api: RunApi, error: CrossdockError) -> None:
    """Only part of Crossdock is down. The task must not seem to be running, nor to be whole."""
    message = f"it ended, but not all of it could be sent: {error.message[:3000]}"
    lost = failure("lost", message, "Run `crossdock offline upload` on its machine.")
    with suppress(CrossdockError):
        api.without_recording(0).post(
            "/attempts/{attempt_id}/end",
            {"outcome": "failed", "failure": lost},
            attempt_id=api.run.attempt_id,
            timeout=_ANSWER_TIMEOUT,
        )
