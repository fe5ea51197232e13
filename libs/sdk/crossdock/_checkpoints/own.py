"""Checkpoints as a script saves and fetches them."""

from __future__ import annotations

import operator
import os
import sys
import time
from pathlib import Path
from typing import Any

from crossdock._api import Api, Record
from crossdock._checkpoints import fetching
from crossdock._checkpoints.handoff import MOST_FILES, Save
from crossdock._files import folders
from crossdock._runner.folder import AttemptFolder
from crossdock._tracking.records import Resumed
from crossdock._tracking.spool import Spool
from crossdock.errors import Invalid

_MOST_KEPT = 100


def save(folder: AttemptFolder, task: Record, path: str | os.PathLike[str], step: Any, keep: Any) -> None:
    if task["checkpoint_dir"]:
        raise Invalid(
            f'this task\'s checkpoints are taken from the folder "{task["checkpoint_dir"]}"',
            "Use either --checkpoint-dir or `save_checkpoint`.",
        )
    kept = task["keep_checkpoints"] if keep is None else _whole_number("keep", keep, 1, _MOST_KEPT)
    stated = Save(_whole_number("step", step, 0, 2**63 - 1), kept, task["output_uri"], time.time())
    files = folders.files_at(Path(path).expanduser(), MOST_FILES)
    if not files:
        raise Invalid(f"{path} holds no file", "Write the checkpoint there first.")
    folder.checkpoints.offer(files, stated, say)


def latest(api: Api, folder: AttemptFolder, spool: Spool, task: Record) -> str | None:
    if len(task["attempts"]) == 1 and not folder.checkpoints.used():
        return None  # There can be none, so a first attempt need not wait for Crossdock.
    await_saves(folder)
    found = fetching.newest_sound(
        api, task["id"], lambda checkpoint: fetching.local_folder(api, checkpoint, folder.restored), say
    )
    if found is None:
        say("There is no checkpoint to resume from.")
        return None
    checkpoint, copy = found
    say(f"Resuming from {fetching.describe(checkpoint)}")
    if checkpoint["attempt"] < task["attempts"][-1]["number"]:
        spool.add(Resumed(checkpoint["step"]))
    return str(copy)


def latest_of_another(api: Api, task_id: str) -> str | None:
    found = fetching.newest_sound(api, task_id, lambda each: fetching.local_folder(api, each, None), say)
    return str(found[1]) if found else None


def await_saves(folder: AttemptFolder) -> None:
    """Each is stored, or given up after the task's patience."""
    while folder.checkpoints.pending():
        time.sleep(0.05)


def say(text: str) -> None:
    print(f"crossdock: {text}", file=sys.stderr, flush=True)


def _whole_number(name: str, given: Any, least: int, most: int) -> int:
    """NumPy's and torch's integers will do."""
    try:
        if least <= (number := operator.index(given)) <= most:
            return number
    except TypeError:
        pass
    raise Invalid(f"{name} is {given!r:.50}", f"Give a whole number from {least} to {most}.")
