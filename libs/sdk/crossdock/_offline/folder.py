"""The folder of a run on the user's own machine: all that Crossdock may not have yet, and never a token.

docs/offline.md has the layout.
"""

from __future__ import annotations

import fcntl
import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from crossdock._api import Record
from crossdock._runner.endings import failure
from crossdock._runner.folder import AttemptFolder
from crossdock.errors import CrossdockError, Invalid, NotFound

VERSION = 1

_LINK = "run"
"""From the attempt's folder."""
_ID = re.compile("[0-9a-f]{32}")
_SILENCE = 120
"""Where the file system has no locks, a run is taken for dead after this."""


def home() -> Path:
    if chosen := os.environ.get("CROSSDOCK_OFFLINE_DIR"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(os.path.abspath(state), "crossdock", "offline")


def paths() -> list[Path]:
    try:
        return sorted(path for path in home().iterdir() if _ID.fullmatch(path.name))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise Invalid(f"{home()} cannot be read: {error.strerror}") from None


def locate(given: str) -> Path:
    """From a folder, or from a task's id or the start of it."""
    found = [path for path in paths() if given and path.name.startswith(given.lower())]
    if len(found) > 1:
        raise Invalid(f'{len(found)} recorded runs have an id that starts with "{given}"', "Give more of it.")
    if found:
        return found[0]
    if given and os.path.exists(path := os.path.expanduser(given)):
        return Path(os.path.abspath(path))
    raise NotFound(
        f'"{given}" is neither a recorded run nor a folder', "`crossdock offline list` shows them."
    )


def find(given: str) -> RunFolder:
    return RunFolder(locate(given))


def remove(path: Path) -> None:
    """Renamed first, so that nobody takes what is left of it for the whole."""
    with suppress(FileNotFoundError):
        shutil.rmtree(path.rename(path.with_name(f".removed-{os.urandom(8).hex()}")), ignore_errors=True)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.spool = path / "spool"
        self.files = path / "files"
        self._journal = path / "journal.jsonl"
        self._lock: int | None = None
        self.facts = _facts(path)
        self.id: str = self.facts["task"]["id"]
        self.attempt_id: str = self.facts["attempt_id"]
        self.offline: bool = self.facts["offline"]
        """It began with no connection."""

    @classmethod
    def create(cls, facts: Record) -> RunFolder:
        """It counts as running until `release`, or until this process and its forks are gone."""
        try:
            return cls._create_in(home(), facts)
        except OSError as error:
            if facts["offline"]:
                raise Invalid(
                    f"the run cannot be recorded in {home()}: {error.strerror}",
                    "Set CROSSDOCK_OFFLINE_DIR to a folder that can be written.",
                ) from None
        return cls._create_in(Path(tempfile.gettempdir()), facts)  # It may well never be needed.

    @classmethod
    def linked_from(cls, attempt: AttemptFolder) -> RunFolder | None:
        """None on a node."""
        link = attempt.path / _LINK
        return cls(link.resolve()) if link.is_symlink() else None

    def link_from(self, attempt: AttemptFolder) -> None:
        (attempt.path / _LINK).symlink_to(self.path)
        attempt.spool.symlink_to(self.spool)

    def release(self) -> None:
        lock, self._lock = self._lock, None
        if lock is not None:
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_UN)  # A fork that lingers would else keep it.
            os.close(lock)

    @property
    def cut_off(self) -> bool:
        """Once it is, all that follows goes to the journal, and so keeps its order."""
        return self.offline or self._journal.exists()

    def cut(self) -> None:
        with self.writing():
            self._journal.touch(0o600)

    def append(self, entry: Record) -> None:
        """One write, so processes need no lock. The leading line feed sets it apart from a torn one."""
        line = f"\n{json.dumps(entry)}\n".encode()
        with self.writing(), open(self._journal, "ab", buffering=0) as journal:
            if journal.write(line) < len(line):
                raise OSError(0, "the disk took only part of a record")

    def entries(self, start: int = 0) -> tuple[list[Record], int]:
        """The journal from the byte `start`, and where to go on from."""
        try:
            with open(self._journal, "rb") as journal:
                journal.seek(start)
                *lines, unfinished = journal.read().split(b"\n")
                end = journal.tell() - len(unfinished)
        except FileNotFoundError:
            return [], start
        entries = []
        for line in lines:
            with suppress(ValueError):
                entries.append(json.loads(line))
        return entries, end

    def note(self, name: str, record: Record) -> None:
        """Replace `NAME.json`. A full disk must not stop the training."""
        draft = self.path / f".{name}-{os.urandom(4).hex()}"
        try:
            draft.write_text(json.dumps(record))
            draft.replace(self.path / f"{name}.json")
        except OSError:
            with suppress(OSError):
                draft.unlink()

    def noted(self, name: str) -> Record:
        try:
            return dict(json.loads((self.path / f"{name}.json").read_bytes()))
        except (FileNotFoundError, ValueError):  # A loss of power can leave it empty.
            return {}

    def end(self) -> Record | None:
        """Its `outcome`, `failure` and `time`. None while it runs."""
        seen: Any = self.noted("alive").get("time", self.facts["began"])
        try:
            with open(self.path / "run.json", "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        except OSError:
            if time.time() - seen < _SILENCE:
                return self.noted("end") or None
        killed = failure("killed", "its process was killed, or its machine stopped", "Run it again.")
        return self.noted("end") or {"outcome": "failed", "failure": killed, "time": seen}

    @contextmanager
    def turn(self) -> Iterator[bool]:
        """Waits for another upload of it. False if that has removed it."""
        try:
            folder = os.open(self.path, os.O_RDONLY)
        except FileNotFoundError:
            yield False
            return
        try:
            with suppress(OSError):  # With no locks two uploads do the work twice, to the same effect.
                fcntl.flock(folder, fcntl.LOCK_EX)
            yield self.path.exists()
        finally:
            os.close(folder)

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CrossdockError(
                f"it cannot be kept in {self.path}: {error.strerror}",
                "Make room there, or set CROSSDOCK_OFFLINE_DIR to another folder.",
            ) from None

    @classmethod
    def _create_in(cls, parent: Path, facts: Record) -> RunFolder:
        draft = parent / f".new-{facts['task']['id']}"
        draft.mkdir(mode=0o700, parents=True)
        (draft / "spool").mkdir()
        (draft / ".gitignore").write_text("*\n")  # Or it could end up in the snapshot of the code around it.
        (draft / "run.json").write_text(json.dumps({"version": VERSION, **facts}))
        lock = os.open(draft / "run.json", os.O_RDWR)
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        run = cls(draft.rename(parent / facts["task"]["id"]))
        run._lock = lock
        return run


def _facts(path: Path) -> Record:
    try:
        facts = dict(json.loads((path / "run.json").read_bytes()))
        if facts["version"] > VERSION:
            raise Invalid(f"{path} was recorded by a newer Crossdock", "Upgrade the `crossdock` package.")
        stated = {"node", "began", "offline", "url", "team", "token_mark"} <= facts.keys()
        if stated and _ID.fullmatch(facts["task"]["id"]) and _ID.fullmatch(facts["attempt_id"]):
            return facts
    except (FileNotFoundError, NotADirectoryError):
        raise Invalid(
            f"{path} is not a recorded run", "Give the folder that holds its run.json, unpacked."
        ) from None
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}") from None
    except Invalid:
        raise
    except (ValueError, KeyError, TypeError):
        pass
    raise Invalid(f"{path / 'run.json'} is damaged", "Copy the folder again, or discard it.")
