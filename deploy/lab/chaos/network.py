"""What stands between the parts: a balancer in front of each service's replicas, and an SSH link that can be cut."""

import asyncio
import itertools
import random
import socket
import threading
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import aiohttp
import uvloop

T = TypeVar("T")

LOOPBACK = "127.0.0.1"
_PROBE_PERIOD = 1
_PROBE_TIMEOUT = aiohttp.ClientTimeout(total=3)
_PROBES_TO_FAIL = 2


def free_ports() -> Iterator[int]:
    """From below the range of outgoing connections, which could take a port while its server is down."""
    share = range(15_000, 20_000)
    for port in itertools.islice(itertools.cycle(share), random.randrange(len(share)), None):
        with suppress(OSError):
            socket.create_server((LOOPBACK, port)).close()
            yield port


class Passage:
    """Passes each TCP connection on to one of some ports on loopback, chosen at random."""

    def __init__(self, ports: Sequence[int] = ()) -> None:
        self.ports = set(ports)
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._open: set[asyncio.StreamWriter] = set()

    async def cut(self, seconds: float) -> int:
        """Nothing passes for so long, and then every connection is reset. Returns how many there were."""
        self._flowing.clear()
        await asyncio.sleep(seconds)
        count = len(self._open)
        for writer in self._open:
            writer.transport.abort()
        self._flowing.set()
        return count

    async def take(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._open.add(writer)
        try:
            if self.ports:
                back, forth = await asyncio.open_connection(LOOPBACK, random.choice(list(self.ports)))
                await asyncio.gather(self._copy(reader, forth), self._copy(back, writer))
        except OSError:
            pass
        finally:
            self._open.discard(writer)
            writer.close()

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while chunk := await reader.read(2**16):
                await self._flowing.wait()
                if writer.is_closing():
                    break
                writer.write(chunk)
                await writer.drain()
        await self._flowing.wait()
        writer.close()


class Network:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._servers: list[asyncio.Server] = []

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def link(self, host: str, port: int, to: Sequence[int] = ()) -> Passage:
        passage = Passage(to)
        self._servers.append(self.wait_for(asyncio.start_server(passage.take, host, port, backlog=1024)))
        return passage

    def balance(self, host: str, port: int, probes: dict[int, int]) -> Passage:
        """As a Kubernetes Service does: new connections go to the replicas that are ready, and old ones stay.

        `probes` has, for each replica's port, the port of its /readyz. A connection that fails is not tried again.
        """
        passage = self.link(host, port)
        for replica, probe in probes.items():
            asyncio.run_coroutine_threadsafe(_watch(passage, replica, probe), self._loop)
        return passage

    async def _close(self) -> None:
        for server in self._servers:
            server.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)


async def _watch(passage: Passage, replica: int, probe: int) -> None:
    failures = 0
    async with aiohttp.ClientSession(timeout=_PROBE_TIMEOUT, raise_for_status=True) as session:
        while True:
            try:
                async with session.get(f"http://{LOOPBACK}:{probe}/readyz") as answer:
                    await answer.read()
                failures = 0
                passage.ports.add(replica)
            except (aiohttp.ClientError, TimeoutError):
                failures += 1
                if failures >= _PROBES_TO_FAIL:
                    passage.ports.discard(replica)
            await asyncio.sleep(_PROBE_PERIOD)


@contextmanager
def running() -> Iterator[Network]:
    loop = uvloop.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    network = Network(loop)
    try:
        yield network
    finally:
        network.wait_for(network._close())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
