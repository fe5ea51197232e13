"""Keeps a launcher running for a user who has no root: in the background, once, and again after it dies."""

import asyncio
import base64
import contextlib
import fcntl
import logging
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from crossdock._cli.joining import LAUNCHERS
from crossdock.errors import Conflict, CrossdockError, Invalid
from crossdock_embedded import units
from crossdock_embedded.detaching import CROSSDOCK

_LOG_BYTES = 10 * 2**20
_LONGEST_PAUSE = 60
_STOP_SECONDS = 15
_KINDS = {launcher: kind for kind, launcher in LAUNCHERS.items()}


class Holder(NamedTuple):
    host: str
    pid: int
    """In the background, also of a process group."""
    foreground: bool


@dataclass(frozen=True)
class Launcher:
    file: Path
    """From `crossdock cluster join`. The lock, the log and the certificate authority lie beside it."""

    @property
    def log(self) -> Path:
        return self.file.with_name(self.file.name + ".log")

    def variables(self) -> dict[str, str]:
        """The caller's own CROSSDOCK_* are a user's, and are left out."""
        written = _read(self.file)
        if written.get("CROSSDOCK_LAUNCHER") not in _KINDS:
            raise Invalid(f"{self.file} does not name a launcher", "Make it with `crossdock cluster join`.")
        if (encoded := written.pop("CROSSDOCK_CA_BASE64", None)) and "CROSSDOCK_CA_FILE" not in written:
            written["CROSSDOCK_CA_FILE"] = str(self._unpack_authority(encoded))
        gateway = urlsplit(written.get("CROSSDOCK_GATEWAY_URL", ""))
        proxy = None if proxy_bypass(gateway.netloc) else getproxies().get(gateway.scheme)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("CROSSDOCK_")}
        return inherited | ({"CROSSDOCK_PROXY_URL": proxy} if proxy else {}) | written

    def start(self) -> bool:
        """False if it runs already, here or on a login node that shares the folder."""
        variables = self.variables()
        with self._lock() as lock:
            if lock is None:
                return False
            _check(variables)
            keeper = subprocess.Popen(
                [sys.executable, "-m", __name__, str(self.file), str(lock.fileno())],
                env=variables,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
            print(socket.gethostname(), keeper.pid, file=lock, flush=True)
        return True

    def run(self) -> None:
        """In this process, until SIGTERM."""
        from crossdock_chassis import process
        from crossdock_chassis.settings import BadSettings

        variables = self.variables()
        with self._lock() as lock:
            if lock is None:
                raise Conflict("the launcher runs already", f"See `crossdock launcher status {self.file}`.")
            print(socket.gethostname(), os.getpid(), "foreground", file=lock, flush=True)
            os.environ.clear()
            os.environ.update(variables)
            try:
                process.run({variables["CROSSDOCK_LAUNCHER"]: variables})
            except BadSettings as error:
                raise Invalid(str(error)) from None

    def install(self) -> Path:
        """Returns its systemd unit."""
        variables = self.variables()
        _check(variables)
        return units.install(
            variables["CROSSDOCK_LAUNCHER"], variables.get("CROSSDOCK_CLUSTER", ""), self.file
        )

    def holder(self) -> Holder | None:
        if not self.file.is_file():
            raise Invalid(f"there is no file {self.file}")
        for _ in range(600):
            with self._lock() as lock:
                if lock:
                    return None
            if words := self._lock_file.read_text().split():
                return Holder(words[0], int(words[1]), "foreground" in words[2:])
            time.sleep(0.1)  # It is being started.
        raise Conflict(f"something holds {self._lock_file}, and has not started a launcher")

    def stop(self) -> bool:
        """False if it was not running. Jobs go on."""
        if not (holder := self.holder()):
            return False
        if holder.host != socket.gethostname():
            raise Conflict(f"the launcher runs on {holder.host}", "Log in there to stop it.")
        send = os.kill if holder.foreground else os.killpg
        deadline = time.monotonic() + _STOP_SECONDS
        with contextlib.suppress(ProcessLookupError):
            send(holder.pid, signal.SIGTERM)
            while self.holder() == holder:
                if time.monotonic() > deadline:
                    send(holder.pid, signal.SIGKILL)
                time.sleep(0.05)
        return True

    def _unpack_authority(self, encoded: str) -> Path:
        path = self.file.with_name(self.file.name + ".ca.crt")
        try:
            content = base64.b64decode(encoded, validate=True)
            if not path.exists() or path.read_bytes() != content:
                path.write_bytes(content)
        except ValueError:
            raise Invalid(f"CROSSDOCK_CA_BASE64 in {self.file} is damaged", "Copy the file again.") from None
        except OSError as error:
            raise Invalid(f"cannot write {path}: {error.strerror}") from None
        return path

    @property
    def _lock_file(self) -> Path:
        return self.file.with_name(self.file.name + ".lock")

    @contextlib.contextmanager
    def _lock(self) -> Iterator[IO[str] | None]:
        """It is held for as long as any process has the file open. None if another has it."""
        try:
            file = self._lock_file.open("a")
        except OSError as error:
            raise Invalid(f"cannot write {self._lock_file}: {error.strerror}") from None
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                file.truncate(0)
                held = True
            except BlockingIOError:
                held = False
            except OSError as error:
                remedy = f"Move {self.file.name} to a file system that has locks."
                raise Invalid(f"cannot lock {self._lock_file}: {error.strerror}", remedy) from None
            yield file if held else None


def _read(file: Path) -> dict[str, str]:
    try:
        text, mode = file.read_text("utf-8-sig"), file.stat().st_mode
    except (OSError, UnicodeError) as error:
        raise Invalid(f"cannot read {file}: {getattr(error, 'strerror', error)}") from None
    if mode & 0o077:
        raise Invalid(f"{file} holds secrets, and others can read it", f"Run `chmod 600 {file}`.")
    written = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if found := re.fullmatch(r"""(?:export +)?([A-Za-z_]\w*)=(["']?)([^\0]*)\2""", line):
            written[found[1]] = found[3]
        elif line and not line.startswith("#"):
            raise Invalid(f"line {number} of {file} is not like NAME=value")
    return written


def _check(variables: dict[str, str]) -> None:
    """So that a mistake shows in the terminal, and not only in the log."""
    from crossdock_chassis.process import load_service
    from crossdock_chassis.settings import BadSettings
    from crossdock_launching.checking import Unreachable, check

    name = variables["CROSSDOCK_LAUNCHER"]
    logging.disable(logging.WARNING)
    try:
        asyncio.run(check(load_service(name).settings.from_env(variables), _KINDS[name]))
    except BadSettings as error:
        raise Invalid(str(error)) from None
    except Unreachable as error:
        raise CrossdockError(*error.args) from None


def _keep(launcher: Launcher, lock: int) -> None:
    """The service holds the lock too, so no second one starts if only this process is killed."""
    log = logging.getLogger(__name__)
    log.addHandler(RotatingFileHandler(launcher.log, maxBytes=_LOG_BYTES, backupCount=1))
    pause = 1.0
    while True:
        began, command = time.monotonic(), [*CROSSDOCK, "service", os.environ["CROSSDOCK_LAUNCHER"]]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, pass_fds=[lock], errors="replace"
        ) as service:
            assert service.stdout
            for line in service.stdout:
                log.warning("%s", line.rstrip("\n"))
        pause = 1 if time.monotonic() - began > _LONGEST_PAUSE else min(2 * pause, _LONGEST_PAUSE)
        log.warning(
            "The launcher exited with status %d, and starts again in %d s.", service.returncode, pause
        )
        time.sleep(pause)


if __name__ == "__main__":
    _keep(Launcher(Path(sys.argv[1])), int(sys.argv[2]))
