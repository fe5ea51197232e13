"""A private NATS server: this machine's program if it has one, else Debian's, unpacked with no root."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from crossdock.errors import CrossdockError
from crossdock_chassis import bus_rights
from crossdock_chassis.keys import write_private
from crossdock_embedded.addresses import State
from crossdock_embedded.daemons import Daemon
from crossdock_embedded.home import Home

_REMEDY = "Install it, so that it is on PATH: `apt install nats-server`, `brew install nats-server`, or from nats.io."


def daemon(home: Home, state: State, say: Callable[[str], None]) -> Daemon:
    return Daemon(home, "nats", [program(home.path / "programs", say), "--config", configure(home, state)])


def configure(home: Home, state: State) -> Path:
    folder = home.folder("nats")
    config = {
        "listen": f"127.0.0.1:{state.ports['nats']}",
        "accounts": bus_rights.accounts(state.nats_password_of),
        "jetstream": {"store_dir": str(folder), "max_file_store": 2**31},
    }
    write_private(folder / "nats.conf", json.dumps(config, indent=2, ensure_ascii=False))
    write_private(folder / "operator.url", f"{state.nats_url}\n")
    return folder / "nats.conf"


def program(programs: Path, say: Callable[[str], None]) -> Path:
    if found := shutil.which("nats-server", path=f"{os.environ.get('PATH', '')}:/usr/sbin:{programs}"):
        return Path(found)
    if not shutil.which("apt-get"):
        raise CrossdockError("nats-server is not installed", _REMEDY)
    say("Fetching nats-server from the system's package archive")
    programs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=programs) as scratch:
        try:
            _unpack(Path(scratch)).rename(programs / "nats-server")
        except subprocess.CalledProcessError as error:
            raise CrossdockError(
                f"nats-server could not be fetched: {error.stderr.strip()}", _REMEDY
            ) from None
    return programs / "nats-server"


def _unpack(scratch: Path) -> Path:
    def run(*command: str | Path) -> None:
        subprocess.run(command, cwd=scratch, check=True, capture_output=True, text=True)

    try:
        run("apt-get", "download", "nats-server")
    except subprocess.CalledProcessError:
        # The system's package lists are missing or stale, and only root may renew them: make our own.
        (scratch / "lists" / "partial").mkdir(parents=True)
        private = ("-o", f"Dir::State::Lists={scratch / 'lists'}", "-o", f"Dir::Cache={scratch}")
        run("apt-get", *private, "update")
        run("apt-get", *private, "download", "nats-server")
    run("dpkg", "-x", next(scratch.glob("*.deb")), scratch)
    return next(scratch.glob("usr/*bin/nats-server"))
