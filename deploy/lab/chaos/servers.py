"""Postgres and a NATS cluster of three, with TLS and the users of `crossdock credentials`."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from crossdock_embedded import nats_server, postgres
from crossdock_embedded.addresses import State
from crossdock_embedded.daemons import Daemon
from crossdock_embedded.home import Home
from deploy.lab.chaos.network import LOOPBACK
from deploy.lab.chaos.waiting import until

NATS_NODES = ("nats-0", "nats-1", "nats-2")


class Postgres:
    def __init__(self, home: Home, credentials: Path, port: int) -> None:
        self.port = port
        self._state = State(ports={"postgres": port})
        self._credentials = credentials / "postgres"
        self.daemon = postgres.daemon(home, self._state, lambda _: None)
        self._psql = next(Path(word) for word in self.daemon.command if Path(word).name == "postgres")
        self.daemon.command = [*self.daemon.command, "--ssl=on", "--max_connections=200"]
        data = home.path / "postgres"
        for ours, its in (("tls.crt", "server.crt"), ("tls.key", "server.key")):
            shutil.copy(self._credentials / ours, data / its)
            os.chown(data / its, data.stat().st_uid, data.stat().st_gid)

    def await_answer(self) -> None:
        until("Postgres answers", lambda: self._run("postgres", "SELECT 1").returncode == 0)

    def set_up(self) -> None:
        self.await_answer()
        self._run("postgres", (self._credentials / "init.sql").read_text()).check_returncode()

    def sql(self, statement: str) -> str:
        """As the superuser."""
        done = self._run("crossdock", statement)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout.strip()

    def _run(self, database: str, script: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run(
            [self._psql.with_name("psql"), "-XqAt", "--set=ON_ERROR_STOP=on", database, "crossdock"],
            env={"PGHOST": LOOPBACK, "PGPORT": str(self.port), "PGPASSWORD": self._state.postgres_password},
            input=script,
            capture_output=True,
            text=True,
        )


class NatsCluster:
    def __init__(self, home: Home, credentials: Path, ports: Iterator[int]) -> None:
        self.ports, routes, self._monitors = ({node: next(ports) for node in NATS_NODES} for _ in range(3))
        self.daemons: dict[str, Daemon] = {}
        self._home = home
        own, program = credentials / "nats", nats_server.program(Path(sys.prefix) / "programs", print)
        tls = {"cert_file": str(own / "tls.crt"), "key_file": str(own / "tls.key")}
        for node in NATS_NODES:
            config = {
                "server_name": node,
                "listen": f"{LOOPBACK}:{self.ports[node]}",
                "http": f"{LOOPBACK}:{self._monitors[node]}",
                "tls": tls | {"timeout": 10},
                "jetstream": {"store_dir": str(self.storage(node)), "max_file_store": 2**31},
                "cluster": {
                    "name": "chaos",
                    "listen": f"{LOOPBACK}:{routes[node]}",
                    "routes": [f"nats-route://{LOOPBACK}:{port}" for port in routes.values()],
                    "tls": tls | {"ca_file": str(own / "ca.crt"), "timeout": 10},
                },
            }
            settings = "".join(f"{name}: {json.dumps(value, indent=2)}\n" for name, value in config.items())
            (own / f"{node}.conf").write_text(f'{settings}include "users.conf"\n')
            self.daemons[node] = Daemon(home, node, [program, "--config", own / f"{node}.conf"])

    def storage(self, node: str) -> Path:
        return self._home.path / node

    def stream_leader(self) -> str | None:
        """None until there is a stream, and a leader of it."""
        for port in self._monitors.values():
            address = f"http://{LOOPBACK}:{port}/jsz?streams=true"
            with suppress(OSError, LookupError), urllib.request.urlopen(address, timeout=5) as answer:
                for account in json.load(answer)["account_details"]:
                    for stream in account.get("stream_detail", []):
                        return str(stream["cluster"]["leader"])
        return None
