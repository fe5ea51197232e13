"""One job's processes, and the folder through which any later launcher knows them."""

import fcntl
import json
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from crossdock_chassis.keys import write_private
from crossdock_host_launcher.gpus import Shares
from crossdock_launching.diagnosis import LOG_TAIL_BYTES

_RECORD_EXIT = '"$@"; echo $? >>exit'


@dataclass(frozen=True)
class JobFolder:
    """The job holds a lock on its `lock` file for as long as it runs. Unlike a process id, that is never reused."""

    path: Path

    @property
    def work(self) -> Path:
        return self.path / "work"

    @property
    def token_file(self) -> Path:
        return self.path / "token"

    def start(
        self,
        command: Sequence[str],
        envs: Sequence[Mapping[str, str]],
        token: str,
        shares: Sequence[Shares],
        held_open: int,
    ) -> "list[subprocess.Popen[bytes]]":
        """One process for each node. The job keeps the descriptor `held_open` until it ends."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(self.token_file, token)
        (self.path / "gpus").write_text(json.dumps(shares))
        with (self.path / "lock").open("w") as lock, (self.path / "log").open("ab") as log:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return [
                subprocess.Popen(
                    ["/bin/sh", "-c", _RECORD_EXIT, "crossdock-job", *command],
                    cwd=self.path,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=(lock.fileno(), held_open),
                    start_new_session=True,
                )
                for env in envs
            ]

    def started(self) -> bool:
        return (self.path / "lock").exists()

    def running(self) -> bool:
        with (self.path / "lock").open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def shares(self) -> list[Shares]:
        """For each node."""
        return list(json.loads((self.path / "gpus").read_text()))

    def exit_code(self) -> int | None:
        """The first that is not 0. None if a node's is not known."""
        try:
            codes = [int(line) for line in (self.path / "exit").read_text().split()]
            return next(filter(None, codes), 0 if len(codes) == len(self.shares()) else None)
        except (FileNotFoundError, ValueError):
            return None

    def log_tail(self) -> str:
        with suppress(FileNotFoundError), (self.path / "log").open("rb") as log:
            log.seek(max(0, os.fstat(log.fileno()).st_size - LOG_TAIL_BYTES))
            return log.read().decode(errors="replace")
        return ""

    def kill(self) -> bool:
        """Kill every process that inherited the job's variables, and their descendants. True if there were any."""
        found = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if Path(process.environ().get("CROSSDOCK_WORK", "")).is_relative_to(self.work):
                    found |= {process, *process.children(recursive=True)}
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        return bool(found)

    def remove(self) -> None:
        """The lock goes after the bulk: should the launcher die meanwhile, the next finds the job by it."""
        with suppress(FileNotFoundError, NotADirectoryError):
            self.token_file.unlink()
        for folder in (self.work, self.path):
            shutil.rmtree(folder, ignore_errors=True)
            if folder.exists():  # The task left folders that it made read-only.
                subprocess.run(["chmod", "-R", "u+rwx", folder], check=False, capture_output=True)
                shutil.rmtree(folder)
