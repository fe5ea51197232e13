"""A real S3 server: one Garage node, empty at each start, that serves only its own key."""

import json
import platform
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deploy.lab.programs import LAB_DIR, conda

_REGION = "lab"
_BUCKET = "crossdock"
_SECONDS_TO_START = 60


@dataclass(frozen=True)
class Garage:
    command: tuple[str, ...]

    def call(self, operation: str, body: dict[str, Any] | None = None) -> Any:
        """One operation of the administration API, through the command line: it has no port of its own."""
        command = [*self.command, "json-api", operation, json.dumps(body)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"Garage refused {operation}: {done.stderr}")
        return json.loads(done.stdout)


@dataclass(frozen=True)
class S3Lab:
    endpoint: str
    access_key: str
    secret_key: str = field(repr=False)
    garage: Garage
    region: str = _REGION
    bucket: str = _BUCKET

    @property
    def env(self) -> dict[str, str]:
        """The variables that make the lab's bucket a stack's default store."""
        return {
            "CROSSDOCK_STORE": f"s3://{self.bucket}/store",
            "CROSSDOCK_S3_ENDPOINT": self.endpoint,
            "CROSSDOCK_S3_REGION": self.region,
            "CROSSDOCK_S3_ACCESS_KEY": self.access_key,
            "CROSSDOCK_S3_SECRET_KEY": self.secret_key,
        }

    def make_bucket(self, name: str, *, write: bool = True) -> None:
        """A bucket that the lab's key can read, and with `write` also write."""
        bucket = self.garage.call("CreateBucket", {"globalAlias": name})
        grant = {"bucketId": bucket["id"], "accessKeyId": self.access_key}
        self.garage.call("AllowBucketKey", grant | {"permissions": {"read": True, "write": write}})


def unavailable() -> str | None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "the S3 lab runs conda-forge's Garage for Linux on x86-64"
    return None


@contextmanager
def running(host: str = "127.0.0.1") -> Iterator[S3Lab]:
    """S3 listens on `host` alone. Each call starts a server of its own, and removes its data on exit."""
    program = conda("garage", "garage>=2.2,<3") / "garage"
    (LAB_DIR / "s3").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=LAB_DIR / "s3") as name:
        folder, (port, rpc_port) = Path(name), _free_ports(host)
        config, log = folder / "garage.toml", folder / "garage.log"
        config.write_text(_config(folder, f"{host}:{port}", f"127.0.0.1:{rpc_port}"))
        garage = Garage((str(program), "--config", str(config)))
        with log.open("w") as output:
            server = subprocess.Popen(
                [*garage.command, "server"], stdout=output, stderr=output, env={"RUST_LOG": "garage=warn"}
            )
        try:
            _wait_for(server, host, port, log)
            yield _set_up(garage, f"http://{host}:{port}")
        finally:
            server.kill()
            server.wait()


def _free_ports(host: str) -> tuple[int, int]:
    with socket.create_server((host, 0)) as s3, socket.create_server(("127.0.0.1", 0)) as rpc:
        return s3.getsockname()[1], rpc.getsockname()[1]


def _config(folder: Path, s3_address: str, rpc_address: str) -> str:
    return f"""
metadata_dir = {json.dumps(str(folder / "meta"))}
data_dir = {json.dumps(str(folder / "data"))}
db_engine = "sqlite"
replication_factor = 1
compression_level = "none"
rpc_bind_addr = "{rpc_address}"
rpc_public_addr = "{rpc_address}"
rpc_secret = "{secrets.token_hex(32)}"

[s3_api]
s3_region = "{_REGION}"
api_bind_addr = "{s3_address}"
"""


def _wait_for(server: "subprocess.Popen[bytes]", host: str, port: int, log: Path) -> None:
    deadline = time.monotonic() + _SECONDS_TO_START
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return socket.create_connection((host, port), timeout=1).close()
        except OSError:
            time.sleep(0.05)
    raise RuntimeError(f"Garage did not start:\n{log.read_text()}")


def _set_up(garage: Garage, endpoint: str) -> S3Lab:
    node = garage.call("GetClusterStatus")["nodes"][0]["id"]
    role = {"id": node, "zone": "lab", "capacity": 2**40, "tags": []}
    garage.call("UpdateClusterLayout", {"roles": [role]})
    garage.call("ApplyClusterLayout", {"version": 1})
    key = garage.call("CreateKey", {"name": "crossdock"})
    lab = S3Lab(endpoint, key["accessKeyId"], key["secretAccessKey"], garage)
    lab.make_bucket(lab.bucket)
    return lab
