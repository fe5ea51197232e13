"""What a run does, from its seed: the work and the faults. Pure."""

import random
from collections.abc import Sequence
from enum import StrEnum
from typing import Literal, TypeVar

from pydantic import BaseModel

from crossdock_embedded.stack import SERVICES
from crossdock_proto.identity import LAUNCHERS

T = TypeVar("T")

SHARES = {"host": 5, "slurm": 3, "kubernetes": 2}
"""Of the tasks, by kind of cluster."""
USERS = (("red", "ada"), ("red", "bob"), ("blue", "cyd"))
UNIT = 0.1
"""CPUs. Jobs and quotas are counted in these, so that sums are exact."""
QUOTAS = {
    "team": {"red": 7, "blue": 4},
    "user": {"ada": 5, "bob": 5},
    "cluster": {"host": 8, "slurm": 4, "kubernetes": 4},
}

Fate = Literal["complete", "fail", "fail once", "be aborted"]
_FATES: dict[Fate, int] = {"complete": 85, "fail": 5, "fail once": 5, "be aborted": 5}
_DIAMOND = ((), (0,), (0,), (1, 2))
"""The parents of each step of a pipeline."""
_MODEL_BYTES = (1000, 1000, 200_000, 200_000, 3_000_000, 20_000_000)
"""The largest goes to the S3 server directly, in three parts."""
_TASKS_A_PIPELINE = 40
_TASKS_A_ROUND = 500
_TASKS_A_SERVICE = 20
"""A small run strikes only some of the services."""
_AT_WORK = [service for service in SERVICES if service != "clearml-bridge"]
_MOST_AHEAD = 30


class Job(BaseModel):
    name: str
    team: str
    user: str
    cluster: str
    units: int
    priority: int
    fate: Fate
    seconds: float
    lines: int
    model_bytes: int
    pipeline: str | None = None
    parents: list[str] = []


class Kind(StrEnum):
    KILL = "SIGKILL of a replica"
    KILL_BOTH = "SIGKILL of both replicas"
    FREEZE = "SIGSTOP of a replica"
    POSTGRES_CRASH = "SIGKILL of Postgres"
    POSTGRES_RESTART = "Shutdown of Postgres"
    S3 = "SIGKILL of the S3 server"
    SLURMCTLD = "SIGKILL of slurmctld"
    SSH = "Cut SSH link"
    NATS_NODE = "Loss of a NATS node"
    JETSTREAM = "Deletion of JetStream's storage"


_SECONDS = {
    Kind.KILL: (1, 12),
    Kind.KILL_BOTH: (1, 5),
    Kind.FREEZE: (5, 25),
    Kind.POSTGRES_CRASH: (1, 10),
    Kind.POSTGRES_RESTART: (1, 10),
    Kind.S3: (3, 15),
    Kind.SLURMCTLD: (3, 20),
    Kind.SSH: (5, 30),
    Kind.NATS_NODE: (10, 30),
    Kind.JETSTREAM: (1, 5),
}
_SERVERS = {
    Kind.POSTGRES_CRASH: "postgres",
    Kind.POSTGRES_RESTART: "postgres",
    Kind.S3: "s3",
    Kind.SLURMCTLD: "slurmctld",
    Kind.SSH: "ssh",
    Kind.NATS_NODE: "nats",
    Kind.JETSTREAM: "nats",
}


_CLUSTERS = {"slurmctld": "slurm", "ssh": "slurm"} | {name: kind for kind, name in LAUNCHERS.items()}


class Fault(BaseModel):
    kind: Kind
    target: str
    seconds: float
    """Until what was struck is started again, or thawed."""
    after: int = 0
    """It strikes once this many tasks have begun."""

    def concerns(self, job: Job) -> bool:
        """Whether the job depends on what is struck."""
        if self.target in ("s3", "model-registry"):
            return bool(job.model_bytes)
        return _CLUSTERS.get(self.target, job.cluster) == job.cluster


class Plan(BaseModel):
    seed: int
    clusters: list[str]
    jobs: list[Job]
    faults: list[Fault]
    ahead: int = 0
    """How many tasks are sent beyond those that have begun, and beyond the next fault."""


def make(seed: int, tasks: int, clusters: Sequence[str], faults: Sequence[Fault] | None = None) -> Plan:
    """Unless `faults` are given, each kind strikes each of its targets once for every 500 tasks."""
    chance = random.Random(seed)
    jobs = _jobs(chance, tasks, clusters)
    if faults is None:
        faults = [each for _ in range(max(1, tasks // _TASKS_A_ROUND)) for each in _round(chance, tasks)]
    ahead = min(_MOST_AHEAD, tasks // 2) if faults else tasks
    step = (tasks - ahead) / max(1, len(faults))
    spread = [each.model_copy(update={"after": 1 + int(n * step)}) for n, each in enumerate(faults)]
    return Plan(seed=seed, clusters=list(clusters), jobs=jobs, faults=spread, ahead=ahead)


def _round(chance: random.Random, tasks: int) -> list[Fault]:
    count = min(len(_AT_WORK), tasks // _TASKS_A_SERVICE)
    struck = [
        (kind, service)
        for kind in (Kind.KILL, Kind.KILL_BOTH, Kind.FREEZE)
        for service in chance.sample(_AT_WORK, count)
    ]
    struck += _SERVERS.items()
    chance.shuffle(struck)
    return [
        Fault(kind=kind, target=target, seconds=round(chance.uniform(*_SECONDS[kind]), 1))
        for kind, target in struck
    ]


def _jobs(chance: random.Random, tasks: int, clusters: Sequence[str]) -> list[Job]:
    where = _dealt(chance, {each: SHARES[each] for each in clusters}, tasks)
    fates, owners = _dealt(chance, _FATES, tasks), _dealt(chance, dict.fromkeys(USERS, 1), tasks)
    with_model = _dealt(chance, {True: 1, False: 3}, tasks)
    jobs = [
        Job(
            name=f"task-{number:04}",
            team=owners[number][0],
            user=owners[number][1],
            cluster=where[number],
            units=chance.choice((1, 1, 1, 2)),
            priority=int(chance.random() < 0.03),
            fate=fates[number],
            seconds=round(chance.uniform(0.5, 3), 1),
            lines=chance.randint(5, 60),
            model_bytes=with_model[number] * chance.choice(_MODEL_BYTES),
        )
        for number in range(tasks)
    ]
    for first in range(0, tasks - len(_DIAMOND) + 1, _TASKS_A_PIPELINE):
        steps = jobs[first : first + len(_DIAMOND)]
        for step, parents in zip(steps, _DIAMOND, strict=True):
            step.team, step.user, step.fate = steps[0].team, steps[0].user, "complete"
            step.pipeline, step.parents = f"pipeline-{first:04}", [steps[each].name for each in parents]
    return jobs


def _dealt(chance: random.Random, shares: dict[T, int], count: int) -> list[T]:
    """In these proportions as nearly as can be, so that a small run has some of each."""
    deck = [each for each, share in shares.items() for _ in range(share)]
    dealt = [deck[number * len(deck) // count] for number in range(count)]
    chance.shuffle(dealt)
    return dealt
