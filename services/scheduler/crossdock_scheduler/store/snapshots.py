"""Reads what admission decides on."""

from collections.abc import Sequence
from functools import lru_cache
from time import monotonic

from asyncpg import Record

from crossdock_chassis.database import Queries
from crossdock_proto.resources import gpu_kind
from crossdock_proto.setup import Setup
from crossdock_scheduler.policy.snapshot import Amounts, ClusterState, Holding, Promise, Snapshot
from crossdock_scheduler.store import asks, launchers
from crossdock_scheduler.store.backlog import Backlog
from crossdock_scheduler.store.history import Past

_FIRST_HEARING = 20
"""Seconds after a start in which no launcher counts as silent, since the scheduler was not there to hear it."""

_HOLDINGS = """
SELECT id, task_id, ask, priority, cluster, target, gpu_type, gpu, cpu, memory, preemptible,
    date_part('epoch', created_at), time_limit, date_part('epoch', node_at),
    date_part('epoch', greatest(started_at, checkpointed_at)), date_part('epoch', stop_by), passed
FROM attempts WHERE released_at IS NULL AND cluster IS NOT NULL ORDER BY created_at
"""


class Snapshots:
    def __init__(self) -> None:
        self._past = Past()
        self._listening_since = monotonic()

    async def take(
        self, db: Queries, setup: Setup, backlog: Backlog, promises: Sequence[Promise]
    ) -> Snapshot:
        holdings = [_holding(row) for row in await db.fetch(_HOLDINGS)]
        clusters = {name: self._state(row) for name, row in (await launchers.every(db)).items()}
        return Snapshot(backlog.lanes, holdings, promises, clusters, await self._past.history(db, setup))

    def _state(self, launcher: Record) -> ClusterState:
        trouble = launcher["problem"] and f"does not answer: {launcher['problem']}"
        if launcher["silent"] and monotonic() - self._listening_since > _FIRST_HEARING:
            trouble = f"is silent: its launcher was last heard at {launcher['seen_at']:%Y-%m-%d %H:%M} UTC"
        return ClusterState(trouble, launcher["most_nodes"])


def _holding(row: Record) -> Holding:
    attempt_id, task_id, ask, priority, cluster, target, gpu_type, gpu, cpu, memory, *rest = row
    amounts = _amounts(gpu_type, gpu, cpu, memory)
    return Holding(attempt_id, task_id, asks.read(ask), priority, cluster, target, amounts, *rest)


@lru_cache(maxsize=10_000)
def _amounts(gpu_type: str | None, gpu: float, cpu: float, memory: float) -> Amounts:
    every = ({gpu_kind(gpu_type): gpu} if gpu_type else {}) | {"gpu": gpu, "cpu": cpu, "memory": memory}
    return {kind: amount for kind, amount in every.items() if amount}
