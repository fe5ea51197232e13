"""Services that are run one by one, as under compose or Helm: a Postgres role and a folder of keys for each."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from crossdock._transport import NETWORK_ERRORS, Transport
from crossdock_chassis.database import schema_of
from crossdock_embedded import addresses, daemons, nats_server, postgres, wiring
from crossdock_embedded.backups.tables import services
from crossdock_embedded.home import Home
from crossdock_embedded.stack import PARTS
from tests.harness.lanes import PORTS
from tests.harness.waiting import wait_until

RUN = "import json, sys; from crossdock_chassis import process; process.run(json.load(sys.stdin))"


class OneByOne:
    """It has no launcher, so it touches no job of the installation that it is a copy of."""

    def __init__(self, folder, credentials, env):
        self.home, self.credentials, self._env = Home(folder / "servers"), credentials, env
        self.state = addresses.State(ports={part: next(PORTS) for part in PARTS})
        self.url = self.state.url("gateway")
        self.admin_url = self.state.database_url.replace("/postgres?", "/crossdock?")
        self.admin_env = env | {"CROSSDOCK_DATABASE_URL": self.admin_url}

    @contextmanager
    def servers(self):
        self.home.create()
        database = postgres.daemon(self.home, self.state, print)
        try:
            nats_server.daemon(self.home, self.state, print).start()
            database.start()
            psql = next(str(each) for each in database.command if str(each).endswith("/postgres"))
            script = (self.credentials / "postgres/init.sql").read_bytes()
            command = [psql.removesuffix("postgres") + "psql", "-q", self.state.database_url]
            wait_until(lambda: subprocess.run(command, input=script).returncode == 0)
            yield self
        finally:
            daemons.stop(self.home, ["nats", "postgres"])

    @contextmanager
    def two_replicas(self):
        """Of every service that has a schema, started at the same moment."""
        first = wiring.environments(self.home, self.state, services())
        for service, env in first.items():
            address = f"127.0.0.1:{self.state.ports['postgres']}"
            env |= self._env | {
                "CROSSDOCK_KEYS_DIR": str(self.credentials / service),
                "CROSSDOCK_DATABASE_URL": f"postgresql://{schema_of(service)}@{address}/crossdock",
                "CROSSDOCK_DATABASE_PASSWORD_FILE": str(self.credentials / service / "database.password"),
            }
        second = {service: env | {"CROSSDOCK_PORT": str(next(PORTS))} for service, env in first.items()}
        bare = {name: value for name, value in os.environ.items() if not name.startswith("CROSSDOCK_")}
        with ExitStack() as exits:
            for replica in (first, second):
                process = subprocess.Popen([sys.executable, "-c", RUN], stdin=subprocess.PIPE, env=bare)
                exits.enter_context(process)
                exits.callback(process.terminate)
                process.stdin.write(json.dumps(replica).encode())
                process.stdin.close()
            ports = [env["CROSSDOCK_PORT"] for replica in (first, second) for env in replica.values()]
            wait_until(lambda: all(map(_ready, ports)), 300)
            yield


def _ready(port):
    try:
        return Transport().request("GET", f"http://127.0.0.1:{port}/readyz").status == 200
    except NETWORK_ERRORS:
        return False
