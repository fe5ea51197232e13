"""Checks each replica, and tells serving-manager which are in reach."""

import asyncio
import logging
import os
from contextlib import suppress
from functools import partial

import aiohttp

from crossdock_chassis.loops import cancel, supervise
from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import Refusal
from crossdock_chassis.telemetry import Telemetry
from crossdock_inference_router.pool import Health, Pool, Slot
from crossdock_proto.base import now
from crossdock_proto.routes import INTERNAL
from crossdock_proto.routing import Reach, Upstream
from crossdock_proto.traces import Span

log = logging.getLogger(__name__)

CHECK_PERIOD = 3.0
_RECHECK_PERIOD = 0.5
_LEAST_GAP = 0.1
_MISSES = 3
"""In a row, before a replica is reported: a busy engine can miss one."""
_TIMEOUT = aiohttp.ClientTimeout(total=5, sock_connect=2)


class Checker:
    def __init__(self, pool: Pool, peers: Peers, telemetry: Telemetry) -> None:
        self._telemetry = telemetry
        self._pool = pool
        self._peers = peers

    async def run(self) -> None:
        """Keep one check going for each replica, so that a silent one holds up no other."""
        watches: dict[Slot, asyncio.Task[None]] = {}
        # A connection of its own for each check shows whether a request could get one.
        connector = aiohttp.TCPConnector(limit=0, force_close=True)
        async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as session:
            try:
                while True:
                    slots = set(self._pool.slots())
                    for slot in slots - watches.keys():
                        watches[slot] = asyncio.create_task(supervise(partial(self._watch, session, slot)))
                    await cancel([watches.pop(slot) for slot in watches.keys() - slots])
                    await self._pool.slots_changed.wait()
            finally:
                await cancel(watches.values())

    async def _watch(self, session: aiohttp.ClientSession, slot: Slot) -> None:
        told: str | None = None
        misses = 0
        span = None if slot.upstream.reached else _begin_span(slot)
        while True:
            health, problem = await _check(session, slot)
            _apply(slot, health)
            if span and problem is None:
                self._telemetry.export(span.ended(now()))
                span = None
            misses = misses + 1 if problem else 0
            unsure = 0 < misses < _MISSES
            news = slot.upstream.reached != (problem is None) or problem != told
            if news and not (unsure or slot.lane.deleted):
                with suppress(Refusal, TimeoutError):  # The next check tells it again.
                    async with asyncio.timeout(CHECK_PERIOD):
                        await self._tell_manager(slot.upstream, problem)
                    told = problem
            await asyncio.sleep(_LEAST_GAP)
            await slot.check_now.wait(_RECHECK_PERIOD if unsure or slot.lane.held else CHECK_PERIOD)

    async def _tell_manager(self, upstream: Upstream, problem: str | None) -> None:
        path = f"{INTERNAL}/replicas/{upstream.task_id}/reach"
        await self._peers.call(
            "serving-manager", "PUT", path, body=Reach(address=upstream.address, problem=problem)
        )
        if problem:
            log.warning("a replica is out of reach: %s", problem, extra={"task_id": upstream.task_id})


def _begin_span(slot: Slot) -> Span | None:
    """From hearing of a new replica to its first good check."""
    route = slot.lane.route
    if route.traceparent is None:
        return None
    return Span.begin(
        "reach",
        parent=route.traceparent,
        service="inference-router",
        team=route.team,
        at=now(),
        task_id=slot.upstream.task_id,
    )


def _apply(slot: Slot, health: Health) -> None:
    was, slot.health = slot.health, health
    if health is Health.DOWN:
        slot.connections.close_idle()
        for connection in slot.connections.busy:
            connection.insist()
    elif was is Health.DOWN:
        slot.lane.wake()


async def _check(session: aiohttp.ClientSession, slot: Slot) -> tuple[Health, str | None]:
    upstream = slot.upstream
    headers = {"Authorization": f"Bearer {upstream.key}"} if upstream.key else {}
    url = f"{'https' if upstream.tls else 'http'}://{slot.host}{upstream.health_path}"
    try:
        tls = slot.connections.tls
    except OSError as error:
        return Health.DOWN, f"the router cannot load its certificate: {error.strerror}"
    try:
        async with session.get(
            url, headers=headers, timeout=_TIMEOUT, allow_redirects=False, ssl=tls or True
        ) as answer:
            if answer.status == 200:
                return Health.GOOD, None
            return Health.DOUBTFUL, f"its health check answers {answer.status}"
    except aiohttp.ConnectionTimeoutError:
        return Health.DOWN, "it does not answer in time"
    except TimeoutError:
        return Health.DOUBTFUL, "it does not answer in time"
    except (aiohttp.ClientConnectorDNSError, aiohttp.InvalidURL, UnicodeError):
        return Health.DOWN, "its host name is not known here"
    except aiohttp.ClientSSLError:
        return Health.DOWN, "what listens there does not show the replica's certificate"
    except aiohttp.ClientConnectorError as error:
        return Health.DOWN, os.strerror(error.errno) if error.errno else "the connection fails"
    except aiohttp.ClientError:
        return Health.DOUBTFUL, "it does not answer in HTTP"
