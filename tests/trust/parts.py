"""Real servers, set up with nothing but what `crossdock credentials` wrote, and speaking only TLS."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from minio import Minio
from urllib3 import PoolManager

from crossdock_chassis import bus_rights
from crossdock_chassis.database import schema_of
from crossdock_chassis.settings import variable
from crossdock_embedded import addresses, daemons, postgres
from crossdock_embedded.daemons import Daemon
from crossdock_embedded.home import Home
from crossdock_embedded.stack import SERVICES
from deploy.lab.programs import conda
from tests.harness.lanes import PORTS
from tests.harness.waiting import wait_until

_RUN = "import json, sys; from crossdock_chassis import process; process.run(json.loads(sys.argv[1]))"


class Parts:
    def __init__(self, folder, credentials):
        self.home, self.credentials = Home(folder / "home"), credentials
        self.home.create()
        self.ports = {part: next(PORTS) for part in ("nats", "postgres", "s3", *SERVICES)}
        self.started = {}

    def secret(self, name):
        return (self.credentials / name).read_text()

    def url(self, part):
        return f"https://localhost:{self.ports[part]}"

    def nats_url(self, user, node="nats"):
        file = f"{user}/nats.password" if user in bus_rights.SERVICES else f"nats/{user}.password"
        return f"tls://{user}:{self.secret(file)}@localhost:{self.ports[node]}"

    def start_nats(self, node="nats", more=""):
        own, folder = self.credentials / "nats", self.home.folder(node)
        shutil.copy(own / "users.conf", folder)
        (folder / "nats.conf").write_text(f"""
            listen: 127.0.0.1:{self.ports[node]}
            tls {{ cert_file: "{own}/tls.crt", key_file: "{own}/tls.key", timeout: 30 }}
            jetstream {{ store_dir: "{folder}", max_file_store: 2GB }}
            include users.conf
            {more}
        """)
        self._start(Daemon(self.home, node, [shutil.which("nats-server"), "-c", folder / "nats.conf"]))

    def start_postgres(self):
        self._state = addresses.State(
            ports=self.ports, postgres_password=self.secret("postgres/superuser.password")
        )
        server, data = postgres.daemon(self.home, self._state, print), self.home.path / "postgres"
        for kind in ("crt", "key"):
            shutil.copy(self.credentials / f"postgres/tls.{kind}", data / f"server.{kind}")
            os.chown(data / f"server.{kind}", data.stat().st_uid, -1)
        (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
        self._psql = next(Path(word) for word in server.command if word.endswith("/postgres")).with_name(
            "psql"
        )
        server.command = [*server.command, "--ssl=on", "--log_statement=ddl"]
        self._start(server)
        wait_until(lambda: self.psql("-c", "SELECT 1").returncode == 0)
        done = self.psql("-f", self.credentials / "postgres/init.sql")
        assert done.returncode == 0, done.stderr

    def psql(self, *arguments):
        address = f"postgresql://crossdock@127.0.0.1:{self.ports['postgres']}/postgres"
        env = {"PGPASSWORD": self._state.postgres_password}
        return subprocess.run([self._psql, address, *arguments], env=env, capture_output=True, text=True)

    def start_s3(self):
        own, folder = self.credentials / "s3", self.home.folder("s3")
        shutil.copy(own / "tls.crt", folder / "public.crt")
        shutil.copy(own / "tls.key", folder / "private.key")
        env = {
            "HOME": str(folder),
            "MINIO_ROOT_USER_FILE": str(own / "s3.access-key"),
            "MINIO_ROOT_PASSWORD_FILE": str(own / "s3.secret-key"),
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        program, address = conda("minio", "minio-server>=2025.1") / "minio", f"127.0.0.1:{self.ports['s3']}"
        command = [
            program,
            "server",
            "--quiet",
            f"--address={address}",
            f"--certs-dir={folder}",
            folder / "data",
        ]
        self._start(Daemon(self.home, "s3", command, env))
        pool = PoolManager(ca_certs=str(own / "ca.crt"))
        wait_until(lambda: pool.request("GET", f"https://{address}/minio/health/cluster").status == 200)
        keys = {"access_key": self.secret("s3/s3.access-key"), "secret_key": self.secret("s3/s3.secret-key")}
        self.s3 = Minio(endpoint=address, http_client=pool, region="us-east-1", **keys)
        self.s3.make_bucket(bucket_name="crossdock")

    def environment(self, service):
        """No secret is in it, only the names of files."""
        own, role = self.credentials / service, schema_of(service)
        settings = {
            "keys_dir": own,
            "ca_file": own / "ca.crt",
            "tls_cert_file": own / "tls.crt",
            "tls_key_file": own / "tls.key",
            "port": self.ports[service],
            "data_dir": self.home.folder("data", service),
            "public_url": self.url("gateway"),
            "router_url": self.url("inference-router"),
            **{f"{each}_url": self.url(each) for each in SERVICES},
        }
        if (own / "nats.password").exists():
            settings["nats_url"] = f"tls://{service}@localhost:{self.ports['nats']}"
        if (own / "database.password").exists():
            place = f"localhost:{self.ports['postgres']}/crossdock"
            settings["database_url"] = f"postgresql://{role}@{place}?sslmode=verify-full"
        if service == "model-registry":
            settings |= {"store": "s3://crossdock/store", "s3_endpoint": self.url("s3")}
        for name in (
            "nats.password",
            "database.password",
            "operator.token",
            "s3.access-key",
            "s3.secret-key",
        ):
            if (own / name).exists():
                settings[f"{name.replace('.', '_')}_file"] = own / name
        return {variable(name): str(value) for name, value in settings.items()}

    def start_services(self):
        environments = json.dumps({service: self.environment(service) for service in SERVICES})
        self._start(Daemon(self.home, "services", [sys.executable, "-c", _RUN, environments]), SERVICES)

    def stop(self, *names):
        for name in names or reversed(self.started):
            daemons.stop(self.home, [name])

    def _start(self, daemon, parts=()):
        def listening():
            daemon.require_alive()
            return all(_listens(self.ports[part]) for part in parts or [daemon.name])

        self.started[daemon.name] = daemon
        daemon.start()
        wait_until(listening, timeout=150)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
