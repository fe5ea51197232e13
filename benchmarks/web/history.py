"""A team's past runs. The latest are reported through the API, and the rest are written as those were stored."""

import asyncio
import json
import random
import zlib
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import count, islice

import asyncpg

from benchmarks.load import Record
from crossdock._api import Api, new_id
from crossdock._tracking import records
from crossdock_proto.base import now

PROJECTS = ["Chat", *(f"Study {number}" for number in range(1, 20))]
"""Half of the tasks are in the first."""
CLUSTERS = ("atlas", "borealis")
RARE_NAME = "quantised"
"""Part of the names of 20 tasks, spread over the whole history."""

_REPORTED = 100
_DAYS = 90
_FAILURE = {"cause": "exit_code", "message": "the command exited with status 1"}
_CURVES = (("loss", "train"), ("loss", "eval"), ("accuracy", "eval"))

_INSERT = """
WITH made AS (
    INSERT INTO tasks (id, team, "user", project_id, spec, status, failure, queue, metrics,
                       created_at, enqueued_at, started_at, updated_at, ended_at)
    SELECT $1, model.team, model."user", projects.id, model.spec || $3::jsonb, $4, $5::jsonb, 'train', $6::jsonb,
           $7, $7, $7, $8, $8
    FROM tasks AS model JOIN projects USING (team) WHERE model.id = $2 AND projects.name = $3::jsonb ->> 'project'
    RETURNING *
)
INSERT INTO attempts (id, task_id, number, team, "user", project, queue, cluster, resources, traceparent, outcome,
                      failure, created_at, node_at, started_at, ended_at, released_at)
SELECT md5(id), id, 1, team, "user", project, queue, $9, '{"gpu": 1, "cpu": 4}', '00-' || id || '-0000000000000001-01',
       status, failure, $7, $7, $7, $8, $8 FROM made
"""
_UNSETTLED = "SELECT EXISTS (SELECT FROM changed_tasks) OR EXISTS (SELECT FROM unbooked_stints)"


class Reporter:
    """A run on this machine, which sends batches as a shipper does."""

    def __init__(self, api: Api, task: Record) -> None:
        self.task_id: str = api.post("/tasks", task)["id"]
        self._attempt, self._source, self._numbers = new_id(), new_id(), count(1)
        run = api.post(f"/tasks/{self.task_id}/local-runs", {"id": self._attempt, "node": "bench"})
        self._api = Api(api.credentials._replace(token=run["token"]), patience=60)

    def send(self, batch: Iterable[records.Decoded], *, last: bool = False) -> None:
        self._api.request(
            "POST",
            f"/attempts/{self._attempt}/batches",
            query={"source": self._source, "number": next(self._numbers), "last": last},
            headers={"Content-Type": records.BATCH_TYPE},
            data=zlib.compress(b"".join(map(records.encode, batch)), 1),
        )

    def end(self) -> None:
        self.send([], last=True)
        self._api.post(f"/attempts/{self._attempt}/end", {"outcome": "completed"})


def stated(chance: random.Random, name: str) -> Record:
    """A task with 20 parameters."""
    values = {
        "lr": f"{10 ** chance.uniform(-5, -2):.3g}",
        "batch_size": chance.choice([8, 16, 32, 64]),
        "seed": chance.randrange(10**6),
        "schedule": chance.choice(["cosine", "linear", "constant"]),
    } | {f"option_{number}": number for number in range(16)}
    return {
        "name": name,
        "project": PROJECTS[0] if chance.random() < 0.5 else chance.choice(PROJECTS[1:]),
        "tags": chance.sample(["baseline", "ablation", "nightly"], chance.randrange(3)),
        "command": ["python", "train.py"],
        "parameters": {"Args": {key: {"value": str(value)} for key, value in values.items()}},
    }


def fill(api: Api, database_url: str, tasks: int) -> None:
    chance = random.Random(0)
    for name in PROJECTS:
        api.post("/projects", {"name": name})
    model = api.post("/tasks", stated(chance, "Template"))["id"]
    asyncio.run(_write(database_url, _past_runs(chance, model, max(0, tasks - _REPORTED - 1))))
    for number in range(_REPORTED):
        run = Reporter(api, stated(chance, f"Recent run {number}"))
        run.send(records.Scalars(*name, range(100), _falling(chance), [0] * 100) for name in _CURVES)
        run.end()


def _falling(chance: random.Random) -> list[float]:
    floor = chance.uniform(0.1, 2)
    return [floor + 2 / (1 + step) for step in range(100)]


def _past_runs(chance: random.Random, model: str, tasks: int) -> Iterator[tuple[object, ...]]:
    first = now() - timedelta(days=_DAYS, hours=1)
    for number in range(tasks):
        kind = (
            RARE_NAME if number % max(1, tasks // 20) == 0 else chance.choice(["LoRA", "Full", "Distilled"])
        )
        status = chance.choices(["completed", "failed", "aborted"], [90, 7, 3])[0]
        series: dict[str, Record] = {}
        for title, name in _CURVES:
            low = chance.uniform(0.1, 2)
            series.setdefault(title, {})[name] = {
                "last": low + chance.random() / 10,
                "min": low,
                "max": low + 2,
            }
        began = first + timedelta(days=_DAYS * number / tasks)
        yield (
            *(new_id(), model, json.dumps(stated(chance, f"{kind} run {number}")), status),
            json.dumps(_FAILURE) if status == "failed" else None,
            json.dumps({"series": series, "values": {}, "last_iteration": 99}),
            *(began, began + timedelta(minutes=chance.uniform(2, 20)), chance.choice(CLUSTERS)),
        )


async def _write(database_url: str, runs: Iterator[tuple[object, ...]]) -> None:
    connection = await asyncpg.connect(database_url, server_settings={"search_path": "scheduler"})
    try:
        while some := list(islice(runs, 1000)):
            await connection.executemany(_INSERT, some)
    finally:
        await connection.close()


async def settle(database_url: str) -> None:
    """Waits for the background work that months of use would have left time for."""
    connection = await asyncpg.connect(database_url, server_settings={"search_path": "scheduler"})
    try:
        while await connection.fetchval(_UNSETTLED):
            await asyncio.sleep(1)
        await connection.execute("VACUUM ANALYZE")
    finally:
        await connection.close()
