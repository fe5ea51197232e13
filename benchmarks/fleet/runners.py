"""A process of simulated runners. Each makes a real runner's requests, at its times, and runs no command."""

import asyncio
import random
import time
import zlib
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Connection

import aiohttp
import uvloop

from crossdock._access.answering import LONG_POLL
from crossdock._tracking import records
from crossdock._tracking.shipper import pause_in
from crossdock_chassis import open_files
from crossdock_chassis.loops import cancel
from crossdock_proto.base import new_id
from crossdock_proto.launching import Assignment
from crossdock_proto.routes import API
from deploy.lab import sleeping

STEP_SECONDS = 10
SERIES = (("loss", "train"), ("lr", "train"))
_SAMPLES = tuple((f"{records.MACHINE}machine", f"node/{name}") for name in ("cpu_cores", "memory_gib"))
_RETRY_PERIOD = 1


@dataclass
class Tally:
    """Since the last was taken, but for `steps`."""

    requests: Counter[str] = field(default_factory=Counter)
    failed: int = 0
    waits: list[float] = field(default_factory=list)
    """For each step, the seconds from its report until it was stored."""
    steps: dict[str, int] = field(default_factory=dict)
    """By task, once it has ended: how many it reported."""


def serve(orders: Connection, gateway_url: str, tokens: Mapping[str, str]) -> None:
    """Runs the jobs of those clusters. Answers each order with a `Tally`."""

    async def run() -> None:
        tally, traces = Tally(), aiohttp.TraceConfig()

        async def count(_: object, __: object, request: aiohttp.TraceRequestEndParams) -> None:
            tally.requests[request.url.name] += 1
            tally.failed += request.response.status >= 500

        async def count_failure(*_: object) -> None:
            tally.failed += 1

        traces.on_request_end.append(count)
        traces.on_request_exception.append(count_failure)
        async with (
            sleeping.session(traces) as session,
            sleeping.launchers(
                gateway_url,
                tokens,
                lambda job: _Runner(session, gateway_url, job, tally).at_work(),
                traces,
            ),
        ):
            while await asyncio.to_thread(orders.recv):
                orders.send(tally)
                tally.requests, tally.failed, tally.waits = Counter(), 0, []

    open_files.raise_limit()
    uvloop.run(run())


class _Runner:
    """What a sleeping job lacks: the poll for shells, and the shipping of what it reports."""

    def __init__(
        self, session: aiohttp.ClientSession, gateway_url: str, job: Assignment, tally: Tally
    ) -> None:
        self._session = session
        self._url = f"{gateway_url}{API}/attempts/{job.attempt_id}"
        self._headers = {"Authorization": f"Bearer {job.token}", "Content-Type": records.BATCH_TYPE}
        self._task_id = job.task_id
        self._tally = tally
        self._source, self._batches, self._steps = new_id(), 0, 0
        self._next_step_at = time.time() + random.uniform(0, STEP_SECONDS)
        self._ending = asyncio.Event()

    @asynccontextmanager
    async def at_work(self) -> AsyncIterator[None]:
        # The last poll is left to expire, as a heartbeat is: cutting it would count as a failure.
        self._listening, shipping = asyncio.create_task(self._listen()), asyncio.create_task(self._ship())
        try:
            yield
            self._ending.set()
            await shipping
            self._tally.steps[self._task_id] = self._steps
        finally:
            self._ending.set()
            await cancel([shipping])

    async def _listen(self) -> None:
        while not self._ending.is_set():
            await self._request("GET", f"calls?wait={LONG_POLL}")

    async def _ship(self) -> None:
        pause = 0.0
        while not self._ending.is_set():
            try:
                async with asyncio.timeout(max(pause, self._next_step_at - time.time())):
                    await self._ending.wait()
            except TimeoutError:
                pause = await self._send(last=False)
        await self._send(last=True)

    async def _send(self, *, last: bool) -> float:
        found: list[records.Decoded] = []
        reported = []
        while (at := self._next_step_at) <= time.time():
            found += _step(self._steps, at)
            reported.append(at)
            self._steps, self._next_step_at = self._steps + 1, at + STEP_SECONDS
        self._batches += 1
        label = f"source={self._source}&number={self._batches}&last={str(last).lower()}"
        body = zlib.compress(b"".join(map(records.encode, found)), 1)
        pause = pause_in(await self._request("POST", f"batches?{label}", body))
        self._tally.waits += [time.time() - at for at in reported]
        return pause

    async def _request(self, method: str, action: str, body: bytes | None = None) -> Mapping[str, str]:
        while True:
            try:
                async with self._session.request(
                    method, f"{self._url}/{action}", data=body, headers=self._headers
                ) as answer:
                    await answer.read()
                if answer.status < 500:
                    answer.raise_for_status()
                    return answer.headers
            except (aiohttp.ClientConnectionError, TimeoutError):
                pass
            await asyncio.sleep(_RETRY_PERIOD)


def _step(number: int, at: float) -> list[records.Decoded]:
    moment, value = int(at * 1000), random.random()
    return [
        *(records.Scalars(*name, [number], [value], [moment]) for name in SERIES),
        *(records.Scalars(*name, [int(at)], [value], [moment]) for name in _SAMPLES),
        records.Lines("stdout", f"{{'loss': {value:.4f}, 'step': {number}}}", "\n", moment),
    ]
