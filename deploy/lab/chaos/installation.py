"""Crossdock as a platform team would run it: two replicas of each service, each with only its own credentials."""

import json
import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from crossdock._api import Api
from crossdock._credentials import Credentials
from crossdock_chassis.database import schema_of
from crossdock_chassis.settings import PREFIX, variable
from crossdock_embedded import daemons
from crossdock_embedded.daemons import Daemon
from crossdock_embedded.detaching import CROSSDOCK
from crossdock_embedded.home import Home
from crossdock_embedded.stack import SERVICES
from crossdock_proto.identity import LAUNCHERS
from deploy.lab import s3
from deploy.lab.chaos import network
from deploy.lab.chaos.network import LOOPBACK, Network
from deploy.lab.chaos.servers import NatsCluster, Postgres
from deploy.lab.chaos.waiting import until

PATIENCE = 180
"""Seconds for which a client repeats a request."""
_PUBLIC = ("gateway", "inference-router")


class Installation:
    def __init__(self, home: Home, host: str, clusters: list[str], net: Network, store: s3.GarageLab) -> None:
        self.home, self.network, self.store = home, net, store
        self.ports = network.free_ports()
        self.credentials = home.path / "credentials"
        self.ca_file = self.credentials / "gateway/ca.crt"
        making = [*CROSSDOCK, "credentials", str(self.credentials), "--public-name", host]
        subprocess.run(making, check=True, capture_output=True)
        self.postgres = Postgres(home, self.credentials, next(self.ports))
        self.nats = NatsCluster(home, self.credentials, self.ports)
        idle = {launcher for kind, launcher in LAUNCHERS.items() if kind not in clusters}
        fronts = {
            service: (host if service in _PUBLIC else LOOPBACK, next(self.ports))
            for service in SERVICES
            if service not in idle
        }
        self.urls = {service: f"https://{address}:{port}" for service, (address, port) in fronts.items()}
        self.replicas: dict[str, list[Daemon]] = {}
        self._balancers = {}
        for service, front in fronts.items():
            probes = {next(self.ports): next(self.ports) for _ in range(2)}
            self._balancers[service] = net.balance(*front, probes)
            self.replicas[service] = [
                self._replica(service, f"{service}-{number}", *pair)
                for number, pair in enumerate(probes.items())
            ]
        self.operator = self._api((self.credentials / "gateway/operator.token").read_text().strip())

    @property
    def daemons(self) -> list[Daemon]:
        replicas = [each for pair in self.replicas.values() for each in pair]
        return [self.postgres.daemon, *self.nats.daemons.values(), *replicas]

    def api_for(self, team: str, user: str) -> Api:
        return self._api(
            self.operator.post("/tokens", {"team": team, "user": user, "role": "member"})["token"]
        )

    def ready(self, service: str) -> bool:
        """Whether both replicas get new connections."""
        return len(self._balancers[service].ports) == 2

    def leader(self, service: str) -> Daemon:
        """The replica that last took the lead, or a cluster's lease. Routers have none, and it is then the first."""

        def led_since(replica: Daemon) -> str:
            taken = [each["time"] for each in self.log(replica) if each["message"] == "took the lead"]
            return max(taken, default="")

        return max(self.replicas[service], key=led_since)

    def log(self, replica: Daemon) -> Iterator[dict[str, Any]]:
        for line in self.home.log(replica.name).read_text(errors="replace").splitlines():
            with suppress(ValueError):
                yield dict(json.loads(line))

    def _api(self, token: str) -> Api:
        return Api(Credentials(self.urls["gateway"], token, str(self.ca_file)), PATIENCE)

    def _replica(self, service: str, name: str, port: int, probe_port: int) -> Daemon:
        own = self.credentials / service
        database = f"postgresql://{schema_of(service)}@{LOOPBACK}:{self.postgres.port}/crossdock"
        files = {
            "tls_cert_file": "tls.crt",
            "tls_key_file": "tls.key",
            "ca_file": "ca.crt",
            "nats_password_file": "nats.password",
            "database_password_file": "database.password",
            "operator_token_file": "operator.token",
        }
        settings = {
            **{setting: own / file for setting, file in files.items() if (own / file).exists()},
            **{f"{peer}_url": url for peer, url in self.urls.items()},
            "keys_dir": own,
            "port": port,
            "prometheus_port": probe_port,
            "public_url": self.urls["gateway"],
            "router_url": self.urls["inference-router"],
            "data_dir": self.home.folder("data", name),
            "webhook_networks": f"{LOOPBACK}/32",
        }
        if (own / "nats.password").exists():
            nodes = [f"tls://{service}@{LOOPBACK}:{each}" for each in self.nats.ports.values()]
            settings |= {"nats_url": ",".join(nodes), "nats_replicas": len(nodes)}
        if (own / "database.password").exists():
            settings["database_url"] = f"{database}?sslmode=verify-full"
        env = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        env |= {variable(setting): str(value) for setting, value in settings.items()}
        env |= self.store.env if service == "model-registry" else {}
        return Daemon(self.home, name, [*CROSSDOCK, "service", service], env)


@contextmanager
def running(folder: Path, host: str, clusters: list[str]) -> Iterator[Installation]:
    """The gateway, the router and the S3 server listen on `host`, and all else on loopback."""
    home = Home(folder)
    home.create()
    with ExitStack() as exits:
        net, store = exits.enter_context(network.running()), exits.enter_context(s3.running(host))
        installation = Installation(home, host, clusters, net, store)
        exits.callback(_stop, installation)
        for daemon in installation.daemons:
            daemon.start()
            if daemon is installation.postgres.daemon:
                installation.postgres.set_up()

        def ready() -> bool:
            for daemon in installation.daemons:
                daemon.require_alive()
            return all(map(installation.ready, installation.replicas))

        until("every replica is ready", ready, 600)
        yield installation


def _stop(installation: Installation) -> None:
    for daemon in installation.daemons[1:]:
        if process := daemons.send(installation.home, daemon.name, signal.SIGKILL):
            process.wait()
    daemons.stop(installation.home, ["postgres"])
