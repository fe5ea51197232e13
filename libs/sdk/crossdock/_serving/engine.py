"""The engine's process: starting it, passing on its output, and checking its health."""

from __future__ import annotations

import http.client
import os
import re
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence

from crossdock.errors import Invalid

_CHECK_TIMEOUT = 5
_STOP_GRACE = 10


def free_port(host: str) -> int:
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.bind((host, 0))
            return int(probe.getsockname()[1])
    except OSError as error:
        raise Invalid(
            f"cannot listen on {host} ({error})", "The cluster's node address must be one of this node's own."
        ) from None


class EngineProcess:
    def __init__(self, command: Sequence[str], folder: str, host: str, port: int, health_path: str) -> None:
        self._address = (host, port)
        self._health_path = health_path
        environ = {name: value for name, value in os.environ.items() if name != "CROSSDOCK_TOKEN"}
        environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), environ.get("PATH", os.defpath)])
        environ["PYTHONUNBUFFERED"] = "1"
        try:
            # It stays in this process group, so that whatever ends the task ends it too.
            self._process = subprocess.Popen(
                [sys.executable if command[0] == "python" else command[0], *command[1:]],
                cwd=folder,
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            raise Invalid(
                f'the engine "{command[0]}" cannot be started ({error.strerror})',
                "Add its package to the engine's requirements, or use a queue whose image has it.",
            ) from None
        self._printer = threading.Thread(target=self._print_output, daemon=True)
        self._printer.start()

    def ended(self) -> str | None:
        """How it ended, if it has."""
        status = self._process.poll()
        if status is None:
            return None
        return f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"

    def is_healthy(self) -> bool:
        connection = http.client.HTTPConnection(*self._address, timeout=_CHECK_TIMEOUT)
        try:
            connection.request("GET", self._health_path)
            answer = connection.getresponse()
            answer.read(65536)
            return answer.status == 200
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(_STOP_GRACE)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._printer.join(2)  # A child of the engine's may hold the pipe open for ever.

    def _print_output(self) -> None:
        """All but the log lines of passed health checks, which would bury the engine's last words."""
        passed = re.compile(
            rb'(?m)^.*"GET %s HTTP/1\.[01]" 200\b.*\n' % re.escape(self._health_path.encode())
        )
        assert self._process.stdout is not None
        while piece := os.read(self._process.stdout.fileno(), 65536):
            sys.stdout.buffer.write(passed.sub(b"", piece))
            sys.stdout.buffer.flush()
