"""What the callbacks for training libraries share: when to save, and what to resume from."""

from __future__ import annotations

import time
import weakref
from typing import Any

from crossdock._task import Task
from crossdock.errors import Invalid

EVERY_SECONDS = 600

_trainers: dict[str, weakref.ref[Any]] = {}
"""By task."""


class Cadence:
    def __init__(self, every_steps: int | None, every_seconds: float | None) -> None:
        for name, given in (("every_steps", every_steps), ("every_seconds", every_seconds)):
            if given is not None and not (isinstance(given, (int, float)) and given > 0):
                raise Invalid(f"{name} is {given!r:.50}", "Give a number above 0, or None.")
        self._steps = every_steps
        self._seconds = every_seconds
        self.restart()

    def restart(self) -> None:
        self._since = time.monotonic()

    def due(self, step: int) -> bool:
        if self._steps and step % self._steps == 0:
            return True
        return self._seconds is not None and time.monotonic() - self._since >= self._seconds


def warned() -> bool:
    """The first call also makes this process outlive a cluster's SIGTERM."""
    task = Task.current_task()
    return task is not None and task.should_stop()


def save(folder: str, step: int) -> None:
    if task := Task.current_task():
        task.save_checkpoint(folder, step=step)


def latest_for(trainer: object) -> str | None:
    """A task has one line of checkpoints, so a second trainer would be handed the first one's."""
    task = Task.current_task()
    if task is None:
        return None
    if _trainers.setdefault(task.id, weakref.ref(trainer))() is not trainer:
        raise Invalid(
            "another trainer has already used this task's checkpoints",
            "Give each run a task of its own, or run the shorter ones without Crossdock's callback.",
        )
    return task.latest_checkpoint()
