"""The warning that an attempt is about to be stopped, as files in its folder and as a script hears it."""

from __future__ import annotations

import atexit
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_POLL_PERIOD = 0.05
_RUNNER_SKEW = 2
"""How long the runner may take to act on a SIGTERM that it got together with the script."""


class Notice:
    """Empty files, so that a full disk is unlikely to lose one."""

    def __init__(self, folder: Path) -> None:
        self.given = _Flag(folder / "given")
        self.heard = _Flag(folder / "heard")
        """A script was told, so it may exit with 0 before its work is done."""
        self.finished = _Flag(folder / "finished")
        """It says that its work is done all the same."""
        self.enforced = _Flag(folder / "enforced")
        """The time to save is over: SIGTERM means what it usually does."""
        self.folder = folder

    def listen(self) -> None:
        _Flag(self.folder / f"listener-{os.getpid()}").set()

    def listeners(self) -> set[int]:
        """Each process that has listened, alive or not."""
        return {int(path.name.partition("-")[2]) for path in self.folder.glob("listener-*")}


class _Flag:
    def __init__(self, path: Path) -> None:
        self._path = str(path)

    def set(self) -> bool:
        with suppress(OSError):
            os.close(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600))
        return self.is_set()

    def is_set(self) -> bool:
        return os.path.exists(self._path)


class Listener:
    """One process's ear. It outlives the SIGTERM that Slurm sends to every process of a job."""

    def __init__(self, notice: Notice) -> None:
        self.pid = os.getpid()
        self._notice = notice
        self._catching = self._warned = self._heard = self._closed = False
        self._next_look = 0.0
        self._exit: SystemExit | None = None
        self._callbacks: list[Callable[[], object]] = []
        self._caller: threading.Thread | None = None
        self._calling = threading.Lock()
        self._catch_sigterm()
        notice.listen()
        # A pool ends its workers with SIGTERM, and waits for them.
        os.register_at_fork(after_in_child=self.close)

    def should_stop(self) -> bool:
        self._catch_sigterm()
        return self._is_warned() and self._hear()

    def on_stop(self, callback: Callable[[], object]) -> None:
        self._catch_sigterm()
        self._callbacks.append(callback)
        if self._caller is None:
            self._caller = threading.Thread(target=self._call_back, name="crossdock-stop", daemon=True)
            self._caller.start()
            atexit.register(self._await_callbacks)

    def close(self) -> None:
        self._closed = True
        with suppress(ValueError):  # Only the main thread may.
            if signal.getsignal(signal.SIGTERM) == self._on_sigterm:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _is_warned(self) -> bool:
        if not self._warned and (now := time.monotonic()) >= self._next_look:
            self._next_look = now + _POLL_PERIOD
            if self._notice.given.is_set():
                self._warned = True
        return self._warned

    def _hear(self) -> bool:
        """The script is told only once the runner can know that, or its early exit would count as completed."""
        self._heard = self._heard or self._notice.heard.set()
        return self._heard

    def _call_back(self) -> None:
        while not self._closed:
            with self._calling:
                if self._callbacks and not self._closed and self._is_warned() and self._hear():
                    self._call_each()
            time.sleep(_POLL_PERIOD)

    def _call_each(self) -> None:
        while self._callbacks:
            try:
                self._callbacks.pop(0)()
            except SystemExit as leaving:
                self._exit = leaving
            except Exception:
                traceback.print_exc()
        if self._exit and not self._closed:  # By itself it would have ended only this thread.
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    def _await_callbacks(self) -> None:
        """One may be in the middle of a save."""
        if not self._closed:
            self._closed = True
            with self._calling:
                pass

    def _catch_sigterm(self) -> None:
        """A handler of the script's own stays."""
        if not self._catching and threading.current_thread() is threading.main_thread():
            self._catching = True
            if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
                signal.signal(signal.SIGTERM, self._on_sigterm)

    def _on_sigterm(self, number: int, _frame: object) -> None:
        """Only one that the runner got too is a warning."""
        if self._exit and not self._closed:
            raise self._exit
        deadline = time.monotonic() + _RUNNER_SKEW
        while not self._notice.enforced.is_set() and time.monotonic() < deadline:
            if self._notice.given.is_set():
                self._warned = True
                return
            time.sleep(_POLL_PERIOD)
        # A handler that took this one's place and calls it in turn has the say.
        if signal.getsignal(number) == self._on_sigterm:
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)
