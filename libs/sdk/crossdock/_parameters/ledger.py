"""The edits that this process should apply, and the parameters that it has read."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from crossdock import _ranks
from crossdock._parameters import values
from crossdock._runner.folder import AttemptFolder, Record
from crossdock.errors import Invalid

ARGS = "Args"
"""The section of the command line."""

_LONGEST_VALUE = 100_000
_LONGEST_NAME = 256


class Ledger:
    def __init__(self) -> None:
        self.line_is_read = False
        """Whether the command line has been parsed to its end, so that its passwords are known."""
        self._folder: AttemptFolder | None = None
        self._stated: Record = {}
        self._read: Record = {}
        self._wanted: dict[str, bool] = {}
        self._secrets: set[str] = set()
        self._on_secrets: Callable[[Iterable[str]], None] | None = None

    def attach(self, folder: AttemptFolder) -> None:
        """What was read before `Task.init` is kept, and recorded now."""
        if self._folder is None:
            self._folder, self._stated = folder, folder.task()["parameters"]
            self.save()

    def detach(self) -> None:
        self._folder, self._stated, self._wanted, self._on_secrets = None, {}, {}, None
        self._read = {section: read for section, read in self._read.items() if section == ARGS}

    def attach_if_own_code(self) -> None:
        """In a task, but not in a tool that it runs: pip's or torchrun's options are not the task's parameters."""
        folder, script = AttemptFolder.of_this_process(), getattr(sys.modules["__main__"], "__file__", None)
        if folder and script and os.path.realpath(script).startswith(os.path.realpath(folder.code) + os.sep):
            self.attach(folder)

    def choose_arguments(self, wanted: Mapping[str, bool]) -> None:
        """By name, with `*` for the rest. One that is not wanted is neither recorded nor edited."""
        self._wanted = dict(wanted)
        if read := self._read.get(ARGS):
            self._read[ARGS] = {name: each for name, each in read.items() if self._wants(ARGS, name)}
            self.save()

    def note_secret(self, value: str) -> None:
        self._secrets.add(value)
        if self._on_secrets:
            self._on_secrets([value])

    def share_secrets(self, take: Callable[[Iterable[str]], None]) -> None:
        """`take` is given the passwords on the command line: those read so far, and later ones."""
        self._on_secrets = take
        take(self._secrets)

    def edit_of(self, section: str, name: str) -> Record | None:
        stated: Record = self._stated.get(section, {}).get(name, {})
        return stated if stated.get("edited") and self._wants(section, name) else None

    def note(self, section: str, name: str, value: object, **facts: Any) -> None:
        """`facts` are the other fields of a Parameter."""
        text = values.to_text(value)
        if text is not None and len(text) > _LONGEST_VALUE:
            text, facts = text[:1000] + "...", {**facts, "type": "too long to record"}
        if 0 < len(name) <= _LONGEST_NAME and self._wants(section, name):
            self._read.setdefault(section, {})[name] = {"value": text, "description": "", **facts}

    def save(self) -> None:
        """Every rank takes the edits, and rank 0's values are recorded."""
        if self._folder and self._read and not _ranks.rank():
            self._folder.note_parameters(self._read)

    def read(self) -> Record:
        return self._read

    def _wants(self, section: str, name: str) -> bool:
        return section != ARGS or self._wanted.get(name, self._wanted.get("*", True))


def edited_value(edit: Record, kind: str, optional: bool, full_name: str) -> Any:
    """`kind` is what the script expects. If it cannot say, the edit's own type stands, or else the text's look."""
    kind = kind or edit["type"]
    try:
        if not kind and edit["value"] is not None:
            return values.guess(edit["value"])
        return values.from_text(edit["value"], kind, optional)
    except ValueError as error:
        raise Invalid(f"{full_name}: {error}") from None


LEDGER = Ledger()
