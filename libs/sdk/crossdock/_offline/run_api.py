"""The API as a run on the user's own machine sees it: what Crossdock cannot take goes to the run's folder."""

from __future__ import annotations

import json
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from crossdock import _credentials
from crossdock._api import Api, Record, default_api, patience_or
from crossdock._credentials import Credentials
from crossdock._offline.folder import RunFolder
from crossdock._runner.folder import AttemptFolder
from crossdock._transport import Response, answer
from crossdock.errors import Conflict, CrossdockError, NotLoggedIn, Unavailable

if TYPE_CHECKING:
    from crossdock._offline.recorder import Recorder

_PATIENCE = 30
_STALE_STANDING = 1
"""Seconds for which a service may still take an attempt for ended."""
_NOWHERE = Credentials("offline:", "no-token-while-offline")


def say(text: str) -> None:
    with suppress(OSError, ValueError):  # The script may have closed it.
        print(f"crossdock: {text}", file=sys.stderr, flush=True)


def because(error: CrossdockError) -> str:
    """The start of a sentence, without the network library's own words."""
    return f"{error.message.partition(' (')[0]}, so "


def api_of_worker(attempt: AttemptFolder) -> Api:
    """For a process that finds its task running: on a node, or started by a script that called `Task.init`."""
    run = RunFolder.linked_from(attempt)
    if run is None:
        return default_api()
    return RunApi(run, attempt.task(), None if run.offline else _credentials.load(), None)


class _NoApi(Api):
    def request(self, method: str, path: str, **options: Any) -> Response:
        raise Unavailable("this run is offline, and that needs a connection")


class RunApi(Api):
    def __init__(self, run: RunFolder, task: Record, own: Credentials | None, user: Api | None) -> None:
        """`user` is how an attempt that was given up as lost is taken up again."""
        super().__init__(own or _NOWHERE, patience_or(_PATIENCE))
        self.run = run
        self.user = user
        self.ending = False
        self.closed = False
        """The folder is for an upload to send now, so nothing more leaves from here."""
        if user:
            self.transport = user.transport
        self._task = json.dumps(task).encode()
        """As Crossdock last gave it."""
        self._recorder: Recorder | None = None
        self._files_sent = 0
        self._hurried = False
        self._lock = threading.Lock()

    def without_recording(self, patience: float) -> Api:
        return (_NoApi if self.run.offline else Api)(self.credentials, patience)

    @contextmanager
    def hurried(self, patience: float) -> Iterator[None]:
        """For a script's last calls, after which it says itself what was kept."""
        before, self.patience, self._hurried = self.patience, min(self.patience, patience), True
        try:
            yield
        finally:
            self.patience = before

    def request(self, method: str, path: str, **options: Any) -> Response:
        if path.startswith("/attempts/") and options.get("attempt_id") == self.run.attempt_id:
            return self._report(method, path, options)
        if self.run.cut_off:
            if (kept := self._record(method, path, options)) is not None:
                return kept
            if method != "GET" and not self.run.offline:
                self._send_kept_files()
            return self._live(method, path, options)
        try:
            response = self._live(method, path, options)
        except (Unavailable, NotLoggedIn) as error:
            if self.closed or (kept := self._record(method, path, options)) is None:
                raise
            self.run.cut()
            if not self._hurried:
                say(f"{because(error)}edits, artifacts and models are kept here until the run ends")
            return kept
        if path == "/tasks/{task_id}" and options["task_id"] == self.run.id and method != "DELETE":
            self._task = response.data
        return response

    def _report(self, method: str, path: str, options: Record) -> Response:
        """What the attempt tells of itself is tried whether or not the run has been cut off."""
        what = path.rpartition("/")[2]
        if what == "wanted" and not self.ending:
            self.run.note("alive", {"time": time.time()})
        elif what in ("progress", "end") and (read := json.loads(options["data"]).get("parameters")):
            self.run.note("parameters", read)
        if self.closed:
            raise Conflict("the run has ended")
        if self.run.offline and what == "progress":
            return answer(b"")
        try:
            response = self._live(method, path, options)
        except Conflict:
            if what == "progress" and self._take_up():
                return self._live(method, path, options)
            raise
        if what == "wanted" and json.loads(response.data).get("reason") == "lost" and self._take_up():
            return answer(b'{"state": "run"}')
        return response

    def _live(self, method: str, path: str, options: Record) -> Response:
        if self.run.offline:
            raise Unavailable("this run is offline, and that needs a connection")
        try:
            return super().request(method, path, **options)
        except NotLoggedIn:
            if not self._take_up():
                raise
        time.sleep(_STALE_STANDING)
        return super().request(method, path, **options)

    def _take_up(self) -> bool:
        """After a sleep or a long outage. False if the attempt has ended for good."""
        if self.user is None or self.ending:
            return False
        attempt = {"id": self.run.attempt_id, "node": self.run.facts["node"]}
        task = self.user.post("/tasks/{task_id}/local-runs", attempt, task_id=self.run.id)["task"]
        return any(each["id"] == attempt["id"] and not each["ended_at"] for each in task["attempts"])

    def _record(self, method: str, path: str, options: Record) -> Response | None:
        from crossdock._offline.recorder import Recorder

        with self._lock:
            self._recorder = self._recorder or Recorder(self.run)
        body = self._recorder.answer(method, path, options, self._task, self.closed)
        if body is None:
            return None
        status = 206 if "Range" in (options.get("headers") or {}) else 200
        return answer(body if isinstance(body, bytes) else json.dumps(body).encode(), status)

    def _send_kept_files(self) -> None:
        """A request that cannot be kept for later, such as a pipeline's, may name files that were."""
        from crossdock._offline.uploading import send_files

        entries, end = self.run.entries(self._files_sent)
        send_files(self.without_recording(self.patience), self.run, entries)
        self._files_sent = end
