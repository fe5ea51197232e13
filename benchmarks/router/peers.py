"""Installs and starts nginx and LiteLLM, each with one worker before the upstream."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.load import free_port
from benchmarks.router.clients import MODEL, Target
from benchmarks.tracking.trackers import installed
from deploy.lab.programs import LAB_DIR, debian

LITELLM = "litellm[proxy]==1.108.22"

_CHAT = "/v1/chat/completions"
_UNPACKED = LAB_DIR / "peers" / "nginx"
_LITELLM_ENV = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOG": "ERROR",
    "DO_NOT_TRACK": "1",
    # By default it opens only 500 connections to one upstream.
    "AIOHTTP_CONNECTOR_LIMIT": "10000",
    "AIOHTTP_CONNECTOR_LIMIT_PER_HOST": "10000",
}
_NO_ACCESS_LOG = {
    "version": 1,
    "disable_existing_loggers": False,
    "loggers": {"uvicorn.access": {"level": "ERROR"}},
}
_NGINX = """
daemon off; worker_processes 1; pid nginx.pid; error_log stderr;
events {{ worker_connections 10000; }}
http {{
    access_log off; keepalive_requests 100000000; client_body_buffer_size 1m;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    upstream engine {{ server {upstream}; keepalive 64; keepalive_requests 100000000; }}
    server {{
        listen 127.0.0.1:{port} backlog=2048;
        location / {{
            proxy_pass http://engine; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;
        }}
    }}
}}
"""


def install() -> str:
    """Returns LiteLLM's Python."""
    if not shutil.which("wrk"):
        debian("wrk")
    if not _nginx_program():  # Only unpacked, since installing it would start a web server.
        _UNPACKED.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "-qq", "download", "nginx"], cwd=_UNPACKED, check=True)
        subprocess.run(["dpkg", "-x", next(_UNPACKED.glob("*.deb")), _UNPACKED], check=True)
    return installed(LITELLM)


def _nginx_program() -> str | None:
    return shutil.which("nginx", path=f"{os.environ.get('PATH', '')}:/usr/sbin:{_UNPACKED}/usr/sbin")


@contextmanager
def nginx(folder: Path, upstream: str) -> Iterator[Target]:
    port = free_port()
    (folder / "nginx.conf").write_text(_NGINX.format(upstream=upstream, port=port))
    command = [str(_nginx_program()), "-e", "stderr", "-p", str(folder), "-c", "nginx.conf"]
    with _serving("nginx", command, {}, folder, port) as process:
        yield Target("nginx", f"http://127.0.0.1:{port}{_CHAT}", process)


@contextmanager
def litellm(python: str, folder: Path, upstream: str) -> Iterator[Target]:
    port, key = free_port(), f"sk-{secrets.token_hex(16)}"
    model = {"model": f"openai/{MODEL}", "api_base": f"http://{upstream}/v1", "api_key": "none"}
    config = {
        "model_list": [{"model_name": MODEL, "litellm_params": model}],
        "litellm_settings": {"telemetry": False},
        "general_settings": {"master_key": key},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    (folder / "logging.json").write_text(json.dumps(_NO_ACCESS_LOG))
    command = [str(Path(python).with_name("litellm")), "--config=litellm.yaml", "--log_config=logging.json"]
    command += ["--host=127.0.0.1", f"--port={port}", "--num_workers=1", "--telemetry=False"]
    with _serving("LiteLLM", command, _LITELLM_ENV, folder, port) as process:
        yield Target("LiteLLM", f"http://127.0.0.1:{port}{_CHAT}", process, key, key, load_seconds=6)


@contextmanager
def _serving(
    name: str, command: list[str], env: dict[str, str], folder: Path, port: int
) -> Iterator[psutil.Process]:
    log = folder / f"{name}.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=folder, env={"PATH": os.defpath} | env, stdout=output, stderr=output, process_group=0
        )
    try:
        while not _listens(port):
            if server.poll() is not None:
                raise RuntimeError(f"{name} did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield psutil.Process(server.pid)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
