"""A split installation with a second scheduler, which a real Prometheus scrapes."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import asyncpg
import psutil

from crossdock_embedded import addresses
from crossdock_embedded.home import Home
from crossdock_embedded.stack import SERVICES
from crossdock_embedded.wiring import environments
from tests.harness.lanes import PORTS
from tests.harness.waiting import wait_until
from tests.traffic.routers import answers


def free_run_of_ports():
    """Above those that stacks take, and below those of outgoing connections."""
    for first in range(25_000 + os.getpid() % 300 * 20, 32_000, 20):
        ports = range(first, first + len(SERVICES))
        with suppress(OSError), ExitStack() as exits:
            for port in ports:
                exits.enter_context(socket.create_server(("127.0.0.1", port)))
            return dict(zip(SERVICES, ports, strict=True))
    raise AssertionError("no ports are free")


@contextmanager
def second_replica(stack, service, env):
    """Yields its port for Prometheus."""
    home, port = Home(stack.home), next(PORTS)
    env = stack.env | env | environments(home, addresses.load(home), SERVICES)[service]
    env |= {"CROSSDOCK_PORT": str(next(PORTS)), "CROSSDOCK_PROMETHEUS_PORT": str(port)}
    with subprocess.Popen([sys.executable, "-m", "crossdock", "service", service], env=env) as replica:
        try:
            wait_until(lambda: answers(f"http://127.0.0.1:{port}/readyz"), timeout=180)
            yield port
        finally:
            replica.terminate()


def sql(stack, query, *values):
    async def ask():
        connection = await asyncpg.connect(stack.database_url)
        try:
            return await connection.fetchval(query, *values)
        finally:
            await connection.close()

    return asyncio.run(ask())


def status(stack):
    done = stack.cli("status", "--json", check=False)
    assert done.stdout, done.stderr
    found = json.loads(done.stdout)
    assert done.returncode == (3 if found["problems"] else 0)
    return found | {"services": {each["name"]: each for each in found["services"]}}


@contextmanager
def down(stack, *parts):
    """`crossdock up` is held still meanwhile, so that it starts nothing again."""
    keeper, processes = Home(stack.home).occupant(), [psutil.Process(stack.pid(part)) for part in parts]
    os.kill(keeper, signal.SIGSTOP)
    try:
        for part, process in zip(parts, processes, strict=True):
            process.send_signal(signal.SIGINT if part == "postgres" else signal.SIGKILL)
        wait_until(lambda: all(process.status() == psutil.STATUS_ZOMBIE for process in processes))
        yield
    finally:
        os.kill(keeper, signal.SIGCONT)
    wait_until(lambda: not stack.api.get("/status")["problems"], timeout=180)
