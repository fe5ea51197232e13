"""The scheduler's figures for Prometheus. Labels are names from the set-up, so tasks add no series."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from asyncpg import Record
from prometheus_client import Counter as Total
from prometheus_client import Histogram
from prometheus_client.core import Metric

from crossdock_chassis.database import Database, Transaction
from crossdock_chassis.metrics import gauges
from crossdock_proto.attempts import Outcome
from crossdock_proto.setup import Setup
from crossdock_scheduler.store import launchers
from crossdock_scheduler.store.setups import Setups

_WAITS = Histogram(
    "crossdock_queue_wait_seconds",
    "Waits that have ended: for admission, by a task that has yet to run, and then for the cluster.",
    ["queue", "stage"],
    buckets=(1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 48 * 3600),
    registry=None,
)
_ENDINGS = Total(
    "crossdock_attempts_ended", "Attempts that have ended.", ["cluster", "outcome"], registry=None
)

_RESOURCES = ("gpu", "cpu", "memory")
# A requeued task keeps its place in line, and so its `enqueued_at`, but it waits only since its last attempt.
_QUEUED = """
SELECT team, queue, count(*), date_part('epoch', now() - min(CASE
    WHEN paused_for IS NOT NULL THEN NULL
    WHEN started_at IS NULL THEN enqueued_at
    ELSE (SELECT max(ended_at) FROM attempts WHERE task_id = tasks.id)
END))
FROM tasks WHERE status = 'queued' GROUP BY team, queue
"""
_HELD = """
SELECT team, queue, cluster, sum(gpu) AS gpu, sum(cpu) AS cpu, sum(memory) AS memory,
    count(*) FILTER (WHERE ended_at IS NULL AND started_at IS NULL) AS pending,
    count(*) FILTER (WHERE ended_at IS NULL AND started_at IS NOT NULL) AS running,
    date_part('epoch', now() - min(created_at) FILTER (WHERE ended_at IS NULL AND started_at IS NULL)) AS waited
FROM attempts WHERE released_at IS NULL AND cluster IS NOT NULL GROUP BY team, queue, cluster
"""


def waited(tx: Transaction, queue: str | None, stage: str, seconds: float) -> None:
    tx.after_commit(lambda: _WAITS.labels(queue, stage).observe(max(0, seconds)))


def ended(tx: Transaction, cluster: str | None, outcome: Outcome) -> None:
    if cluster:
        tx.after_commit(_ENDINGS.labels(cluster, outcome).inc)


async def of_replica() -> Iterable[Metric]:
    return [*_WAITS.collect(), *_ENDINGS.collect()]


async def of_service(db: Database, setups: Setups) -> Iterable[Metric]:
    setup, held = await setups.current(db), await db.fetch(_HELD)
    for cluster in setup.clusters:  # At zero too, or `increase` would miss the first.
        for outcome in Outcome:
            _ENDINGS.labels(cluster, outcome)
    for queue in setup.queues:
        for stage in ("admission", "cluster"):
            _WAITS.labels(queue, stage)
    return [
        *_queues(setup, await db.fetch(_QUEUED), held),
        *_room(setup, held),
        *_clusters(setup, await launchers.every(db)),
    ]


def _queues(setup: Setup, queued: Sequence[Record], held: Sequence[Record]) -> Iterator[Metric]:
    granted = [(team, queue) for team, terms in setup.teams.items() for queue in terms.queues]
    counts = Counter({(*each, status): 0 for each in granted for status in ("queued", "pending", "running")})
    longest = {(*each, stage): 0.0 for each in granted for stage in ("admission", "cluster")}
    for team, queue, count, waited in queued:
        counts[team, queue, "queued"], longest[team, queue, "admission"] = count, waited or 0
    for row in held:
        for status in ("pending", "running"):
            counts[row["team"], row["queue"], status] += row[status]
        wait = row["team"], row["queue"], "cluster"
        longest[wait] = max(longest.get(wait, 0), row["waited"] or 0)
    yield gauges("tasks", "Tasks in a queue that have not ended.", ["team", "queue", "status"], counts)
    yield gauges(
        "queue_longest_wait_seconds",
        "The longest wait that still lasts.",
        ["team", "queue", "stage"],
        longest,
    )


def _room(setup: Setup, held: Sequence[Record]) -> Iterator[Metric]:
    capacity = {
        (name, resource): amount
        for name, cluster in setup.clusters.items()
        for resource, amount in cluster.capacity.amounts().items()
        if resource in _RESOURCES
    }
    allocated = {
        (target.cluster, team, resource): 0.0
        for team, terms in setup.teams.items()
        for queue in terms.queues
        for target in setup.queues[queue].targets
        for resource in _RESOURCES
    }
    for row in held:
        for resource in _RESOURCES:
            key = row["cluster"], row["team"], resource
            allocated[key] = allocated.get(key, 0) + row[resource]
    yield gauges("cluster_capacity", "GPUs, CPUs or bytes of memory.", ["cluster", "resource"], capacity)
    yield gauges("cluster_allocated", "What attempts hold of it.", ["cluster", "team", "resource"], allocated)


def _clusters(setup: Setup, heard: dict[str, Record]) -> Iterator[Metric]:
    reporting = {name: name in heard and not heard[name]["silent"] for name in setup.clusters}
    answering = {name: not heard[name]["problem"] for name in setup.clusters if reporting[name]}
    drained = {name: cluster.drained for name, cluster in setup.clusters.items()}
    yield gauges("cluster_launcher_up", "Whether its launcher has reported lately.", ["cluster"], reporting)
    yield gauges("cluster_up", "Whether its launcher can read it.", ["cluster"], answering)
    yield gauges("cluster_drained", "Whether it is drained.", ["cluster"], drained)
