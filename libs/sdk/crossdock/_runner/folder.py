"""An attempt's folder on its node: how the runner and the task's processes pass things to each other."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from crossdock._automatic.notes import Notes
from crossdock._checkpoints.handoff import Handoff
from crossdock._checkpoints.warning import Notice

Record = dict[str, Any]


class AttemptFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.code = self.path / "code"
        self.spool = self.path / "spool"
        self.checkpoints = Handoff(self.path / "checkpoints")
        self.runs = self.path / "runs"
        self.restored = self.path / "restored"
        self.notice = Notice(self.path / "notice")
        self.notes = Notes(self.path / "automatic")
        self._task = self.path / "task.json"
        self._parameters = self.path / "parameters"

    @classmethod
    def of_this_process(cls) -> AttemptFolder | None:
        """Set inside a task, and in the children of a script that called `Task.init`."""
        if os.environ.get("CROSSDOCK_TASK_ID") and os.environ.get("CROSSDOCK_WORK"):
            return cls(os.environ["CROSSDOCK_WORK"])
        return None

    def create(self, task: Record) -> None:
        for folder in (self.spool, self._parameters, self.notice.folder, self.notes.folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(os.open(self._task, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            json.dump(task, file)

    def task(self) -> Record:
        """As it was when the attempt began, so that a script needs no network to start."""
        return dict(json.loads(self._task.read_bytes()))

    def began(self) -> int:
        """In nanoseconds since 1970, by the clock that stamps files."""
        return self._task.stat().st_mtime_ns

    def note_parameters(self, read: Record) -> None:
        """All that this process has read so far. A full disk must not stop the training."""
        staging = self._parameters / f"{os.getpid()}.new"
        with suppress(OSError):
            staging.write_text(json.dumps(read))
            staging.replace(staging.with_suffix(".json"))

    def parameters_stamp(self) -> int:
        try:
            return self._parameters.stat().st_mtime_ns
        except OSError:
            return 0

    def parameters(self) -> Record:
        """What all the task's processes have read, by section and name."""
        merged: Record = {}
        for path in sorted(self._parameters.glob("*.json")):
            with suppress(OSError, ValueError):
                for section, read in json.loads(path.read_bytes()).items():
                    merged.setdefault(section, {}).update(read)
        return merged
