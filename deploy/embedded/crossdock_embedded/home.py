"""The folder that holds an embedded installation: its data, keys, logs and addresses."""

from __future__ import annotations

import fcntl
import os
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from crossdock.errors import Conflict, Invalid


@dataclass(frozen=True)
class Home:
    path: Path

    @property
    def env_file(self) -> Path:
        return self.path / "env"

    def folder(self, *names: str) -> Path:
        path = self.path.joinpath(*names)
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return path

    def log(self, name: str) -> Path:
        return self.folder("logs") / f"{name}.log"

    def create(self) -> None:
        try:
            # Others may pass through but not look, since Postgres runs as another user under root.
            self.path.mkdir(mode=0o711, parents=True, exist_ok=True)
            self.folder("logs")
        except OSError as error:
            raise Invalid(
                f"{self.path} cannot be used: {error.strerror}", "Choose another with --home."
            ) from None

    @contextmanager
    def occupied(self) -> Iterator[None]:
        """Held by the one `up` that runs here."""
        with (self.path / "pid").open("a") as file:
            for _ in range(10):  # Someone may be looking at the lock for a moment.
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.02)
            else:
                raise self.already_up()
            file.truncate(0)
            print(os.getpid(), file=file, flush=True)
            yield

    def occupant(self) -> int | None:
        """The process id of the `up` that runs here."""
        with suppress(FileNotFoundError, NotADirectoryError), (self.path / "pid").open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read() or 0) or None
        return None

    def already_up(self) -> Conflict:
        where = shlex.quote(str(self.path))
        return Conflict(
            f"Crossdock is already up in {self.path}", f"Stop it with `crossdock down --home {where}`."
        )


def default_home() -> Home:
    return Home(Path.home() / ".crossdock")
