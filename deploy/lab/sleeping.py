"""A kind of cluster whose jobs only sleep, for loading and testing the scheduler with no process for each job.

It serves a host cluster with `external: true`, behind the real launcher loop. A task's command is
`sleep SECONDS`, where `inf` means until it is stopped. Each job does a runner's part through the public API.
"""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext, suppress
from time import monotonic

import aiohttp
from pydantic import SecretStr

from crossdock_chassis.loops import cancel
from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import Conflict, Unavailable
from crossdock_chassis.service import running
from crossdock_launching.backend import Job, Launch, Site, Submitted
from crossdock_launching.service import LauncherSettings, launcher_service
from crossdock_proto.attempts import Cause, Claim, End, Failure, JobState, Outcome, Wanted
from crossdock_proto.base import Contract, new_id
from crossdock_proto.clusters import HostCluster
from crossdock_proto.launching import Assignment
from crossdock_proto.resources import MOST_NODES
from crossdock_proto.routes import API

log = logging.getLogger(__name__)

CLUSTER = {"kind": "host", "external": True}
"""In a set-up file, with a capacity beside it."""
FIRST_STEP = 0.25
"""Seconds that a job works before it asks whether to stop. A shorter one never needs to ask."""

_LONGEST_POLL = 50
_RETRY_PERIOD = 0.2

Beside = Callable[[Assignment], AbstractAsyncContextManager[object]]
"""What else a job does, from its claim until it reports its end."""


def command(seconds: float) -> list[str]:
    return ["sleep", f"{seconds:g}"]


def session(*traces: aiohttp.TraceConfig) -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=70)
    return aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), trace_configs=list(traces)
    )


@asynccontextmanager
async def launchers(
    gateway_url: str, tokens: Mapping[str, str], beside: Beside = nullcontext, *traces: aiohttp.TraceConfig
) -> AsyncIterator[None]:
    """One launcher for each cluster, by name, with its token. Their jobs die with them."""
    async with AsyncExitStack() as exits:
        client = await exits.enter_async_context(session(*traces))
        sleepers: dict[str, dict[str, _Sleeper]] = {name: {} for name in tokens}
        exits.push_async_callback(
            lambda: cancel(each.work for jobs in sleepers.values() for each in jobs.values())
        )
        service = launcher_service(
            "sleeping-launcher",
            HostCluster,
            LauncherSettings,
            lambda site, _, given: SleepingBackend(
                site, Peers(client, given, str), sleepers[site.cluster], beside
            ),
            most_nodes=MOST_NODES,
        )
        for token in tokens.values():
            settings = LauncherSettings(gateway_url=gateway_url, launcher_token=SecretStr(token))
            await exits.enter_async_context(running(service, settings))
        yield


class SleepingBackend:
    period = 5.0

    def __init__(self, site: Site, peers: Peers, sleepers: dict[str, "_Sleeper"], beside: Beside) -> None:
        """`sleepers` outlives the backend, as jobs do when their cluster's settings change."""
        self._peers = peers
        self._sleepers = sleepers
        self._site = site
        self._beside = beside
        for sleeper in sleepers.values():
            sleeper.site = site

    async def observe(self) -> Sequence[Job]:
        return [sleeper.job for sleeper in self._sleepers.values()]

    async def submit(self, launch: Launch) -> Submitted:
        sleeper = self._sleepers[launch.assignment.attempt_id] = _Sleeper(
            self._site, self._peers, launch.assignment, self._beside(launch.assignment)
        )
        return Submitted(sleeper.job.id, rendered="")

    async def cancel(self, job: Job) -> None:
        self._sleepers[job.attempt_id].work.cancel()

    async def explain(self, assignment: Assignment, job: Job | None) -> Failure:
        return Failure(cause=Cause.LOST, message="the sleeping job ended without a word")

    async def remove(self, attempt_id: str, jobs: Sequence[Job]) -> None:
        self._sleepers.pop(attempt_id, None)

    async def close(self) -> None:
        pass


class _Sleeper:
    """One job."""

    def __init__(
        self, site: Site, peers: Peers, assignment: Assignment, beside: AbstractAsyncContextManager[object]
    ) -> None:
        self.site = site
        self.job = Job(assignment.attempt_id, assignment.attempt_id, JobState.RUNNING)
        self._peers = peers
        self._token = assignment.token
        self._beside = beside
        self._poll: asyncio.Task[bytes] | None = None
        self.work = asyncio.create_task(self._run())
        self.work.add_done_callback(self._ended)

    async def _run(self) -> None:
        with suppress(Conflict):  # The attempt was withdrawn or aborted before the claim.
            claimed = await self._call("POST", "claim", Claim(claimant=new_id(), node=self.site.cluster))
            _, seconds = json.loads(claimed)["task"]["command"]
            async with self._beside:
                end = await self._sleep(float(seconds))
            await self._call("POST", "end", end)

    async def _sleep(self, seconds: float) -> End:
        until = monotonic() + seconds
        await asyncio.sleep(min(seconds, FIRST_STEP))
        while seconds > FIRST_STEP and (left := until - monotonic()) > 0:
            # A poll that outlasts the sleep is left to expire, since cancelling it would cost its connection.
            self._poll = asyncio.create_task(self._call("GET", f"wanted?wait={min(left, _LONGEST_POLL):.3f}"))
            self._poll.add_done_callback(lambda poll: poll.cancelled() or poll.exception())
            if not (await asyncio.wait([self._poll], timeout=left))[0]:
                break
            wanted = Wanted.read(self._poll.result())
            if wanted.state == "stop":
                return End(outcome=Outcome.ABORTED)
            if wanted.state == "yield":
                return End(
                    outcome=Outcome.FAILED, failure=Failure(cause=Cause.PREEMPTED, message=wanted.reason)
                )
        return End(outcome=Outcome.COMPLETED)

    async def _call(self, method: str, action: str, body: Contract | None = None) -> bytes:
        path = f"{API}/attempts/{self.job.attempt_id}/{action}"
        while True:
            try:
                return await self._peers.call(
                    "gateway", method, path, body=body, bearer=self._token, timeout=_LONGEST_POLL + 15
                )
            except Unavailable:
                if self.work.done():
                    raise
                await asyncio.sleep(_RETRY_PERIOD)

    def _ended(self, work: asyncio.Task[None]) -> None:
        if work.cancelled():
            if self._poll:
                self._poll.cancel()
        elif error := work.exception():
            log.error("a sleeping job failed; is its command `sleep SECONDS`?", exc_info=error)
        self.job = Job(self.job.attempt_id, self.job.id, JobState.ENDED)
        self.site.changed()
