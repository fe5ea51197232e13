"""Two real S3 servers, Garage and MinIO. Each is one node, empty at each start, that serves only its own key."""

import http.client
import json
import platform
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from minio import Minio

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


@dataclass
class Server:
    command: list[str]
    env: dict[str, str] = field(repr=False)
    log: Path
    ready: Callable[[], bool]
    process: "subprocess.Popen[bytes]" = field(init=False)

    def start(self) -> None:
        deadline = time.monotonic() + _SECONDS_TO_START
        with self.log.open("a") as output:
            self.process = subprocess.Popen(self.command, stdout=output, stderr=output, env=self.env)
        while not self.ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"{Path(self.command[0]).name} did not start:\n{self.log.read_text()}")
            time.sleep(0.05)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    @contextmanager
    def killed(self) -> Iterator[None]:
        """It starts again after the block, with its data."""
        self.kill()
        yield
        self.start()


@dataclass(frozen=True, kw_only=True)
class S3Lab:
    endpoint: str
    access_key: str
    secret_key: str = field(repr=False)
    server: Server
    region: str = _REGION
    bucket: str = _BUCKET

    @property
    def pid(self) -> int:
        return self.server.process.pid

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

    def client(self) -> Minio:
        return Minio(
            endpoint=urlsplit(self.endpoint).netloc,
            access_key=self.access_key,
            secret_key=self.secret_key,
            secure=False,
            region=self.region,
        )


@dataclass(frozen=True, kw_only=True)
class GarageLab(S3Lab):
    garage: Garage

    def make_bucket(self, name: str, *, write: bool = True) -> None:
        """A bucket that the lab's key can read, and with `write` also write."""
        bucket = self.garage.call("CreateBucket", {"globalAlias": name})
        grant = {"bucketId": bucket["id"], "accessKeyId": self.access_key}
        self.garage.call("AllowBucketKey", grant | {"permissions": {"read": True, "write": write}})


def unavailable() -> str | None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "the S3 lab runs conda-forge's Garage and MinIO for Linux on x86-64"
    return None


@contextmanager
def running(host: str = "127.0.0.1") -> Iterator[GarageLab]:
    """Garage, with S3 on `host` alone. Each call starts a server of its own, and removes its data on exit."""
    program = conda("garage", "garage>=2.2,<3") / "garage"
    with _scratch() as folder:
        config, (port, rpc_port) = folder / "garage.toml", _free_ports(host)
        config.write_text(_config(folder, f"{host}:{port}", f"127.0.0.1:{rpc_port}"))
        garage = Garage((str(program), "--config", str(config)))
        with _serving(
            [*garage.command, "server"], {"RUST_LOG": "garage=warn"}, folder, lambda: _listens(host, port)
        ) as server:
            yield _set_up(garage, f"http://{host}:{port}", server)


@contextmanager
def running_minio() -> Iterator[S3Lab]:
    """MinIO, on one port of loopback, with no console and no call to its makers."""
    program, host = conda("minio", "minio-server>=2025.1") / "minio", "127.0.0.1"
    access_key, secret_key, (port, _) = secrets.token_hex(10), secrets.token_hex(20), _free_ports(host)
    with _scratch() as folder:
        env = {
            "HOME": str(folder),
            "MINIO_ROOT_USER": access_key,
            "MINIO_ROOT_PASSWORD": secret_key,
            "MINIO_SITE_REGION": _REGION,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = [str(program), "server", "--quiet", f"--address={host}:{port}", str(folder / "data")]
        with _serving(command, env, folder, lambda: _minio_is_ready(host, port)) as server:
            lab = S3Lab(
                endpoint=f"http://{host}:{port}", access_key=access_key, secret_key=secret_key, server=server
            )
            lab.client().make_bucket(bucket_name=lab.bucket)
            yield lab


@contextmanager
def _scratch() -> Iterator[Path]:
    (LAB_DIR / "s3").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=LAB_DIR / "s3") as name:
        yield Path(name)


@contextmanager
def _serving(
    command: list[str], env: dict[str, str], folder: Path, ready: Callable[[], bool]
) -> Iterator[Server]:
    server = Server(command, env, folder / "server.log", ready)
    server.start()
    try:
        yield server
    finally:
        server.kill()


def _listens(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), timeout=1):
        return True
    return False


def _minio_is_ready(host: str, port: int) -> bool:
    with suppress(OSError), closing(http.client.HTTPConnection(host, port, timeout=5)) as connection:
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    return False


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


def _set_up(garage: Garage, endpoint: str, server: Server) -> GarageLab:
    node = garage.call("GetClusterStatus")["nodes"][0]["id"]
    role = {"id": node, "zone": "lab", "capacity": 2**40, "tags": []}
    garage.call("UpdateClusterLayout", {"roles": [role]})
    garage.call("ApplyClusterLayout", {"version": 1})
    key = garage.call("CreateKey", {"name": "crossdock"})
    lab = GarageLab(
        endpoint=endpoint,
        access_key=key["accessKeyId"],
        secret_key=key["secretAccessKey"],
        server=server,
        garage=garage,
    )
    lab.make_bucket(lab.bucket)
    return lab
