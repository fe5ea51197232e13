"""An installation whose clusters only sleep, and a lean client to load it with."""

import asyncio
import json
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp
import psutil

from crossdock_embedded import addresses, detaching, stack
from crossdock_embedded.home import Home
from crossdock_proto.routes import API
from deploy.lab import sleeping

Record = dict[str, Any]
Table = list[tuple[str, ...]]


@dataclass(frozen=True)
class Options:
    scale: float = 1
    """The share of the load to run, for profiling."""
    split: bool = False
    """A process for each service."""
    keep: Path | None = field(default=None, compare=False)
    """Where installations that take long to fill stay for the next run."""

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))


class Client:
    """Calls the gateway as a member of any team. It checks no contract, since it shares the cores that are measured."""

    def __init__(self, session: aiohttp.ClientSession, home: Home) -> None:
        self.home = home
        self.state = addresses.load(home)
        self._session = session
        self._api = self.state.url("gateway") + API
        self._tokens: dict[str | None, str] = {None: self.state.operator_token}

    async def sign_in(self, team: str) -> None:
        self._tokens[team] = await self.new_token(team=team, user="load")

    async def new_token(self, **fields: str) -> str:
        return str(json.loads(await self.post(None, "/tokens", json.dumps(fields).encode()))["token"])

    async def post(self, team: str | None, path: str, body: bytes = b"{}") -> bytes:
        return await self._call(team, "POST", path, body)

    async def get(self, team: str | None, path: str) -> Record:
        return dict(json.loads(await self._call(team, "GET", path, None)))

    async def tasks(self, team: str) -> AsyncIterator[Record]:
        query = ""
        while True:
            page = await self.get(team, f"/tasks?limit=500{query}")
            for task in page["items"]:
                yield task
            if page["next_cursor"] is None:
                return
            query = f"&cursor={page['next_cursor']}"

    async def until_launchers_report(self) -> None:
        while not all(each["seen_at"] for each in (await self.get(None, "/clusters"))["items"]):
            await asyncio.sleep(0.1)

    async def _call(self, team: str | None, method: str, path: str, body: bytes | None) -> bytes:
        headers = {"Authorization": f"Bearer {self._tokens[team]}", "Content-Type": "application/json"}
        async with self._session.request(method, self._api + path, data=body, headers=headers) as response:
            answer = await response.read()
        if response.status >= 300:
            raise RuntimeError(f"{method} {path} was answered with {response.status}: {answer.decode()}")
        return answer


def task_body(name: str, queue: str, cpus: int, seconds: float, priority: int) -> bytes:
    """With no id, so that one body serves for many tasks."""
    task = {
        "name": name,
        "command": sleeping.command(seconds),
        "resources": {"cpu": cpus},
        "priority": priority,
    }
    return json.dumps(task | {"enqueue": {"queue": queue}}).encode()


@asynccontextmanager
async def installation(setup: Record, options: Options) -> AsyncIterator[Client]:
    """A fresh `crossdock up` with that set-up, once each of its clusters' launchers has reported."""
    async with bare_installation(setup, options) as client:
        tokens = {name: await client.new_token(cluster=name) for name in setup["clusters"]}
        async with sleeping.launchers(client.state.url("gateway"), tokens):
            await client.until_launchers_report()
            yield client


@asynccontextmanager
async def bare_installation(setup: Record, options: Options) -> AsyncIterator[Client]:
    """With no launcher yet."""
    with _up(setup, options) as home:
        async with sleeping.session() as session:
            client = Client(session, home)
            for team in setup["teams"]:
                await client.sign_in(team)
            yield client


@contextmanager
def _up(setup: Record, options: Options) -> Iterator[Home]:
    with tempfile.TemporaryDirectory(prefix="crossdock-bench-") as scratch:
        home, config = Home(Path(scratch, "home")), Path(scratch, "setup.json")
        config.write_text(json.dumps(setup))
        try:
            detaching.start(detaching.Options(home, config=config, split=options.split), say)
            say(f"Crossdock is up in {home.path}, as process {home.occupant()}")
            yield home
        finally:
            stack.stop(home)


def spread(seconds: list[float]) -> str:
    """The median and the quartiles, in milliseconds."""
    low, median, high = (each * 1000 for each in statistics.quantiles(seconds))
    return f"{median:.1f} ({low:.1f} to {high:.1f})"


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def accounted(home: Home, what: str) -> Iterator[None]:
    """Says where the processor's time went during the block."""
    began, before = time.monotonic(), _cpu_seconds(home)
    yield
    shares = ", ".join(f"{part} {used - before[part]:.1f}" for part, used in _cpu_seconds(home).items())
    say(f"{what} took {time.monotonic() - began:.1f} s. CPU seconds: {shares}")


def _cpu_seconds(home: Home) -> dict[str, float]:
    used = {
        "client and sleepers": time.process_time(),
        "up": sum(psutil.Process(home.occupant()).cpu_times()[:2]),
    }
    for name, daemon in daemons_of(home).items():
        used[name] = sum(daemon.cpu_times()[:4]) + sum(map(own_seconds, daemon.children()))
    return used


def daemons_of(home: Home) -> dict[str, psutil.Process]:
    records = sorted(home.folder("run").iterdir())
    return {record.name: psutil.Process(int(record.read_text().split()[0])) for record in records}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def own_seconds(process: psutil.Process) -> float:
    try:
        return sum(process.cpu_times()[:2])
    except psutil.NoSuchProcess:
        return 0
