"""Registers what a command with no SDK lines leaves at the task's `output_model`."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

from crossdock._api import Api, Record, new_id
from crossdock._files.folders import files_at, stamps_at
from crossdock._files.progress import lines_to
from crossdock._files.transfer import upload_files
from crossdock._limits import in_units
from crossdock._sending import name_for
from crossdock.errors import Invalid

_MOST_FILES = 10_000
_REMEDY = "Give --output-model the path that the command writes, from its working directory."


class OutputPath:
    def __init__(self, task: Record, cwd: Path) -> None:
        self._task = task
        self._path = cwd / task["output_model"]
        self._before = stamps_at(self._path, _MOST_FILES)
        """An earlier run's model may have come with the code."""

    def register(self, api: Api, say: Callable[[str], None]) -> None:
        began, name, uri = time.monotonic(), self._task["output_model"], self._task["output_uri"]
        if not (stamps := stamps_at(self._path, _MOST_FILES)):
            raise Invalid(f'the command left no model at "{name}"', _REMEDY)
        if stamps == self._before:
            raise Invalid(f'"{name}" is as it was before the command ran', _REMEDY)
        paths = files_at(self._path, _MOST_FILES)
        with lines_to(say):
            stored = upload_files(api, list(paths.values()), uri)
        task = api.get("/tasks/{task_id}", task_id=self._task["id"])
        new = {
            "id": new_id(),
            "name": self._path.name if task["name"] == name_for(task["command"]) else task["name"],
            "files": [{"path": path, **file} for path, file in zip(paths, stored)],
            "layout": "file" if self._path.is_file() else "folder",
            "output_uri": uri,
            "upload_seconds": time.monotonic() - began,
        }
        model = api.post("/models", new)
        say(
            f"Registered {name} as model {model['id']}: {in_units(model['size'])} in {new['upload_seconds']:.1f} s"
        )
