"""A laptop whose connection to the shared stack can be cut."""

import json
import re
import select
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from tests.harness.packages import write_files

OPENING = """\
import os, signal, sys, time
from pathlib import Path
from crossdock import OutputModel, Task
def pause():
    print("paused", flush=True)
    sys.stdin.readline()
"""


class Link:
    """A loopback port that leads to the gateway while it is `up`, and else hangs up."""

    def __init__(self, gateway):
        self.up = True
        self.cut_at = None
        """It goes down at a request that matches."""
        self.swallow_answer = False
        """That request still arrives."""
        self.refuse = None
        """It hangs up on each request that matches, and stays up."""
        self._gateway = urlsplit(gateway).hostname, urlsplit(gateway).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.up = False
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=self._listener.accept()[:1], daemon=True).start()

    def _carry(self, near):
        doomed = False
        with suppress(OSError), near, socket.create_connection(self._gateway) as far:
            while self.up:
                for source in select.select([near, far], [], [], 0.05)[0]:
                    data = source.recv(1 << 20)
                    line = data[:300].partition(b"\r\n")[0].decode("latin-1") if source is near else ""
                    if self.cut_at and re.search(self.cut_at, line):
                        self.cut_at, doomed = None, True
                    if doomed and (source is far or not self.swallow_answer):
                        self.up = False
                    if not (data and self.up) or (self.refuse and re.search(self.refuse, line)):
                        return
                    (far if source is near else near).sendall(data)


class Laptop:
    def __init__(self, stack, folder):
        self.link = Link(stack.url)
        self.runs = folder / "runs"
        self.work = folder / "work"
        self.env = {
            "CROSSDOCK_URL": self.link.url,
            "CROSSDOCK_OFFLINE_DIR": str(self.runs),
            "CROSSDOCK_PATIENCE": "0.5",
        }
        self._stack = stack
        self._scripts = []

    def start(self, body, *args, **env):
        write_files(self.work, {"script.py": OPENING + body})
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = self._stack.env | self.env | env
        command = [sys.executable, "script.py", *args]
        self._scripts.append(subprocess.Popen(command, cwd=self.work, env=environment, text=True, **pipes))
        return self._scripts[-1]

    def until_paused(self, script):
        """Returns the task's id."""
        while (line := script.stdout.readline()) != "paused\n":
            assert line, script.stderr.read()
        return re.search(r"as task (\w+)", script.stderr.readline())[1]

    def run(self, body, *args, status=0, **env):
        """Returns the task's id, and what was said."""
        script = self.start(body, *args, **env)
        said = script.communicate()[1]
        assert script.returncode == status, said
        found = re.search(r"as task (\w+)", said)
        return found and found[1], said

    def offline(self, *args, check=True, **env):
        return self._stack.cli("offline", *args, check=check, env=self.env | env)

    def listed(self):
        return json.loads(self.offline("list", "--json").stdout)

    def kept(self):
        return sorted(path.name for path in self.runs.glob("[!.]*"))

    def close(self):
        for script in self._scripts:
            with script:
                script.kill()
        self.link.close()


@pytest.fixture
def laptop(stack, tmp_path):
    laptop = Laptop(stack, tmp_path)
    yield laptop
    laptop.close()
