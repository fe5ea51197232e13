"""Sends a recorded run. Every step can be repeated, the end goes last, and the folder is only read."""

from __future__ import annotations

import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from crossdock._api import Api, Record
from crossdock._files.transfer import upload_files
from crossdock._offline import destination, folder
from crossdock._offline.folder import RunFolder
from crossdock._runner.endings import failure
from crossdock._tracking.batches import Batches
from crossdock._tracking.records import BATCH_TYPE
from crossdock._tracking.spool import SUFFIX
from crossdock.errors import Conflict, CrossdockError, Forbidden, Invalid, NotFound, NotLoggedIn

_REFUSED = (Invalid, Forbidden, NotFound, Conflict)
_DIGEST = re.compile("[0-9a-f]{64}")


def upload(user: Api, run: RunFolder, force: bool = False) -> None:
    """Then the folder is removed, unless it is one that the user put elsewhere."""
    if not force:
        destination.require(user, run)
    send(user, run)


def send(user: Api, run: RunFolder) -> None:
    with run.turn() as still_there:
        if not still_there:
            user.get("/tasks/{task_id}/state", task_id=run.id)  # Raises if it was discarded instead.
            return
        try:
            _Upload(user, run).send()
        except OSError as error:
            raise Invalid(f"{error.filename or run.path} cannot be read: {error.strerror}") from None
        if run.path.resolve().parent == folder.home().resolve():
            folder.remove(run.path)


def send_files(api: Api, run: RunFolder, entries: Sequence[Record]) -> None:
    by_store: dict[str | None, dict[str, Path]] = {}
    for entry in entries:
        if entry["kind"] == "file":
            path = run.files / entry["digest"]
            if not _DIGEST.fullmatch(entry["digest"]) or path.is_symlink() or run.files.is_symlink():
                raise Invalid(f"{path} is not a file that the run recorded")
            by_store.setdefault(entry["output_uri"], {})[entry["digest"]] = path
    for output_uri, paths in by_store.items():
        for path, file in zip(paths.values(), upload_files(api, list(paths.values()), output_uri)):
            if file["digest"] != path.name:
                raise Invalid(f"{path} is damaged: its bytes no longer have that digest")


class _Upload:
    def __init__(self, user: Api, run: RunFolder) -> None:
        end = run.end()
        if end is None:
            raise Conflict("it is still running", "Upload it once its script has ended.")
        self._user = user
        self._run = run
        self._end = end
        self._attempt = Api(user.credentials, user.patience)
        self._attempt.transport = user.transport
        self._refusals: list[CrossdockError] = []

    def send(self) -> None:
        self._create()
        if self._is_whole(self._take_up()):
            return
        self._send_spool()
        entries, _ = self._run.entries()
        try:
            send_files(self._user, self._run, entries)
        except _REFUSED as error:
            self._refusals.append(error)
            entries = []  # They may name those files.
        self._take_up()  # Again, since large files may outlast the silence that is allowed.
        for entry in entries:
            try:
                self._replay(entry)
            except _REFUSED as error:
                self._refusals.append(error)
        self._send_end()
        if self._refusals:
            raise Invalid(f"part of it was refused: {self._refusals[0].message}", self._refusals[0].remedy)

    def _create(self) -> None:
        try:
            self._user.post("/tasks", self._run.facts["task"])
        except Conflict:
            raise Conflict(
                "its task has been deleted, or is another team's",
                f"Drop the run with `crossdock offline discard {self._run.id[:8]}`.",
            ) from None

    def _take_up(self) -> Record:
        run = self._run
        new = {"id": run.attempt_id, "node": run.facts["node"], "age": _age(run.facts["began"])}
        started = self._user.post("/tasks/{task_id}/local-runs", new, task_id=run.id)
        self._attempt.credentials = self._user.credentials._replace(token=started["token"])
        return dict(next(each for each in started["task"]["attempts"] if each["id"] == run.attempt_id))

    def _is_whole(self, attempt: Record) -> bool:
        """Whether an earlier upload got to the end. That of a run that began online may have come before the rest."""
        cause = _cause(attempt)
        if not (self._run.offline and attempt["ended_at"]) or attempt["stop_by"] or cause == "lost":
            return False
        if (attempt["outcome"], cause) != (self._end["outcome"], _cause(self._end)):
            raise Conflict(
                "a copy of it that was taken while it ran has been uploaded, and cannot be added to",
                "The folder stays as it is.",
            )
        return True

    def _send_spool(self) -> None:
        """From links, since batches delete what is stored. The same files always give the same numbered batches."""
        with tempfile.TemporaryDirectory(prefix="crossdock-") as scratch:
            for path in self._run.spool.glob("*.json"):  # The ledger, before the segments that it speaks of.
                shutil.copyfile(path, Path(scratch, path.name))
            for path in self._run.spool.glob(f"*{SUFFIX}"):
                Path(scratch, path.name).symlink_to(path)
            batches = Batches(Path(scratch))
            if (batch := batches.resume()) is None:
                batches.source = self._run.attempt_id
                batch = batches.cut(ending=True)
            while batch:
                self._attempt.request(
                    "POST",
                    "/attempts/{attempt_id}/batches",
                    attempt_id=self._run.attempt_id,
                    query={
                        "source": batches.source,
                        "number": batch.number,
                        "last": str(not batch.more).lower(),
                    },
                    headers={"Content-Type": BATCH_TYPE},
                    data=batch.body,
                )
                batches.drop()
                batch = batches.cut(ending=True) if batch.more else None

    def _replay(self, entry: Record) -> None:
        """The attempt may be over: the task was aborted, or a copy of the folder was quicker."""
        if entry["kind"] == "task_edit":
            with suppress(Conflict):  # Then what it ran can no longer be changed.
                self._user.patch("/tasks/{task_id}", entry["edit"], task_id=self._run.id)
        elif entry["kind"] == "model":
            try:
                self._attempt.post("/models", entry["model"])
            except NotLoggedIn:
                self._user.post("/models", entry["model"])
        elif entry["kind"] == "model_edit":
            self._user.patch("/models/{model_id}", entry["edit"], model_id=entry["id"])

    def _send_end(self) -> None:
        end = {
            "outcome": self._end["outcome"],
            "failure": self._end["failure"],
            "age": _age(self._end["time"]),
        }
        if self._refusals:
            message = f"part of what it recorded was refused: {self._refusals[0].message[:3000]}"
            remedy = "Mend that, and run `crossdock offline upload` again."
            end.update(outcome="failed", failure=failure("lost", message, remedy))
        whole = {**end, "parameters": self._run.noted("parameters")}
        try:
            self._attempt.post("/attempts/{attempt_id}/end", whole, attempt_id=self._run.attempt_id)
        except (
            Invalid
        ):  # Its parameters are over a limit. As in a run with a connection, its status matters more.
            self._attempt.post("/attempts/{attempt_id}/end", end, attempt_id=self._run.attempt_id)


def _age(moment: float) -> float:
    return min(max(0, time.time() - moment), 1e9)


def _cause(ended: Record) -> str | None:
    return str(ended["failure"]["cause"]) if ended["failure"] else None
