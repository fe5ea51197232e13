"""A way to run a shell program on the login node, and the one for a submitter that is on it."""

import asyncio
import contextlib
import os
import signal
from dataclasses import dataclass
from typing import Protocol

SH = ("/bin/sh", "-s")
"""The program arrives on standard input: any login shell can start this, and `ps` shows nothing of it."""

_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "TZ", "SLURM_CONF", "SLURM_CONF_SERVER")
"""sbatch hands its whole environment to the job, and the submitter's holds credentials."""


class SlurmError(Exception):
    """The cluster cannot be reached, or its answer settles nothing."""


@dataclass(frozen=True)
class Output:
    status: int
    stdout: str
    stderr: str

    @classmethod
    def of(cls, status: int | None, stdout: bytes, stderr: bytes) -> "Output":
        return cls(
            -1 if status is None else status, stdout.decode(errors="replace"), stderr.decode(errors="replace")
        )


class Shell(Protocol):
    async def run(self, program: str) -> Output:
        """Cancelling the call ends the program."""

    async def close(self) -> None: ...


class LocalShell:
    async def run(self, program: str) -> Output:
        process = await asyncio.create_subprocess_exec(
            *SH,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env={name: os.environ[name] for name in _INHERITED if name in os.environ},
            cwd="/",
            start_new_session=True,
        )
        try:
            stdout, stderr = await process.communicate(program.encode())
        except asyncio.CancelledError:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
        return Output.of(process.returncode, stdout, stderr)

    async def close(self) -> None:
        pass
