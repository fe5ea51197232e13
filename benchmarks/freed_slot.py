"""How soon a freed slot is filled, as the queue grows."""

import asyncio
import math
import statistics
import time
from collections import deque
from collections.abc import Iterator
from itertools import count, islice

import nats
from nats.aio.msg import Msg

from benchmarks import load
from benchmarks.load import Client, Options, Record, Table
from crossdock_proto import events
from crossdock_proto.events import AttemptState
from crossdock_proto.messages import Message
from deploy.lab import sleeping

DEPTHS = (1_000, 10_000, 100_000)
TEAMS = 1_000
SLOTS = 100
ROUNDS = 51

_WARM_UP = 3
"""Rounds that are not counted. The first waits behind the events of all that was just queued."""
_PAUSE = 0.1
_CONNECTIONS = 16
_LONGEST_WAIT = 600
_COLUMNS = (
    "Queued",
    "Placed after, ms",
    "Slowest, ms",
    "Heard on the bus after, ms",
    "Ratio to the first row",
    "Queued at, tasks/s",
)


def _setup(teams: list[str], slots: int) -> Record:
    return {
        "clusters": {"pool": sleeping.CLUSTER | {"capacity": {"cpu": slots}}},
        "queues": {"pool": {"targets": [{"cluster": "pool"}]}},
        "teams": {
            team: {"queues": ["pool"], "limit": {"cpu": 10}, "weight": 1 + number % 4}
            for number, team in enumerate(teams)
        },
    }


async def measure(options: Options) -> Table:
    teams, slots = [f"team-{number}" for number in range(options.scaled(TEAMS))], options.scaled(SLOTS)
    async with (
        load.installation(_setup(teams, slots), options) as client,
        await nats.connect(client.state.nats_url) as bus,
    ):
        pool = _Pool(client, teams)
        for event, hear in (
            (events.ATTEMPT_PLACED, pool.hear_placed),
            (events.ATTEMPT_RELEASED, pool.hear_released),
        ):
            await bus.subscribe(event.subject("scheduler", "pool"), cb=hear)
        await bus.flush()
        await pool.fill(slots)
        rows: Table = [_COLUMNS]
        queued, medians = 0, []
        for depth in map(options.scaled, DEPTHS):
            with load.accounted(client.home, f"Queueing up to {depth:,} tasks"):
                rate, queued = await pool.queue(depth - queued), depth
            placed, heard = zip(
                *[await pool.free_one() for _ in range(_WARM_UP + ROUNDS)][_WARM_UP:], strict=True
            )
            medians.append(statistics.median(placed))
            figures = (medians[-1], max(placed), statistics.median(heard))
            ratio = f"{medians[-1] / medians[0]:.1f}"
            rows.append((f"{depth:,}", *(f"{each * 1000:.0f}" for each in figures), ratio, f"{rate:,.0f}"))
            load.say(" | ".join(rows[-1]))
    return rows


class _Pool:
    """A full cluster, followed through its events so that no polling disturbs it."""

    def __init__(self, client: Client, teams: list[str]) -> None:
        self._client = client
        self._arrivals = _arrivals(teams)
        self._running: deque[AttemptState] = deque()
        self._placed: asyncio.Queue[tuple[AttemptState, float]] = asyncio.Queue()
        self._released: asyncio.Queue[AttemptState] = asyncio.Queue()

    async def hear_placed(self, delivery: Msg) -> None:
        self._placed.put_nowait((AttemptState.read(Message.read(delivery.data).data), time.time()))

    async def hear_released(self, delivery: Msg) -> None:
        self._released.put_nowait(AttemptState.read(Message.read(delivery.data).data))

    async def fill(self, slots: int) -> None:
        await self.queue(slots)
        async with asyncio.timeout(_LONGEST_WAIT):
            self._running.extend([(await self._placed.get())[0] for _ in range(slots)])

    async def queue(self, tasks: int) -> float:
        """Returns how many went in a second."""
        began, arrivals = time.monotonic(), islice(self._arrivals, tasks)

        async def submit() -> None:
            for team, body in arrivals:
                await self._client.post(team, "/tasks", body)

        await asyncio.gather(*(submit() for _ in range(_CONNECTIONS)))
        return tasks / (time.monotonic() - began)

    async def free_one(self) -> tuple[float, float]:
        """Seconds from the release of the oldest attempt to the placing of the next, and to hearing of that."""
        await asyncio.sleep(_PAUSE)
        oldest = self._running.popleft()
        await self._client.post(oldest.team, f"/tasks/{oldest.task_id}/abort")
        async with asyncio.timeout(_LONGEST_WAIT):
            released, (placed, heard_at) = await self._released.get(), await self._placed.get()
        if released.id != oldest.id or released.released_at is None:
            raise RuntimeError(f"attempt {released.id} was released, though it was not the one aborted")
        self._running.append(placed)
        await self.queue(1)
        return (
            placed.created_at - released.released_at
        ).total_seconds(), heard_at - released.released_at.timestamp()


def _arrivals(teams: list[str]) -> Iterator[tuple[str, bytes]]:
    """The teams in turn. Each turn has a lower priority than the last, so that nothing is preempted."""
    for turn in count():
        body = load.task_body("waits", "pool", 1, math.inf, -turn)
        yield from ((team, body) for team in teams)
