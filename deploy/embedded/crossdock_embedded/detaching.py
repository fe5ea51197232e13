"""Starts `crossdock up` in the background. It imports little, since the new process waits for those imports."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from crossdock.errors import CrossdockError
from crossdock_embedded.home import Home

CROSSDOCK = (sys.executable, "-m", "crossdock")

Say = Callable[[str], None]


@dataclass(frozen=True)
class Options:
    home: Home
    host: str | None = None
    port: int | None = None
    config: Path | None = None
    split: bool = False
    tls_cert: Path | None = None
    tls_key: Path | None = None
    ca_file: Path | None = None
    no_tls: bool = False


def start(options: Options, say: Say) -> str:
    """Returns the gateway's address once all is ready. `say` is told of slow steps."""
    home = options.home
    home.create()
    given = {"--home": home.path, "--host": options.host, "--port": options.port, "--config": options.config}
    given |= {"--tls-cert": options.tls_cert, "--tls-key": options.tls_key, "--ca-file": options.ca_file}
    arguments = [f"{flag}={value}" for flag, value in given.items() if value]
    arguments += ["--split"] * options.split + ["--no-tls"] * options.no_tls
    reading, writing = os.pipe()
    with home.log("crossdock").open("ab") as log:
        command = [*CROSSDOCK, "up", f"--notify={writing}", *arguments]
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[writing],
            start_new_session=True,
        )
    os.close(writing)
    with open(reading) as news:
        for line in news:
            kind, _, text = line.partition(" ")
            if kind == "ready":
                return text.strip()
            if kind == "failed":
                raise CrossdockError(text + news.read())
            say(text.rstrip())
    raise CrossdockError("Crossdock stopped while it was starting", f"Its log is {home.log('crossdock')}.")
