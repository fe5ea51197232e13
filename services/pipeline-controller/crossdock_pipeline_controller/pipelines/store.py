"""SQL. Nothing here reads all of a pipeline's steps on the way from one step to the next."""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from pydantic import JsonValue

from crossdock_chassis.database import Queries, Transaction
from crossdock_pipeline_controller.pipelines.records import StoredPipeline, StoredStep
from crossdock_pipeline_controller.runs import Runs
from crossdock_proto.pipelines import NewPipeline, NewStep, Pipeline, Step, StepStatus
from crossdock_proto.tasks import TaskSpec

PIPELINES = Runs("pipeline", StoredPipeline)

_ADD_STEP = """
INSERT INTO steps (pipeline_id, name, version, unmet, due, watching, record, definition)
VALUES ($1, $2, 1, $3, $3 = 0, $4, $5, $6)
"""
_SAVE_STEP = """
UPDATE steps SET version = $3, due = $4 AND unmet = 0, watching = $5, fingerprint = $6, record = $7
WHERE pipeline_id = $1 AND name = $2
"""
_RELEASE = """
UPDATE steps SET unmet = unmet - 1, due = unmet = 1 AND record ->> 'status' = 'waiting'
WHERE pipeline_id = $1 AND name = $2
"""
_REUSABLE = """
SELECT pipeline_id, record FROM steps WHERE fingerprint = $1
ORDER BY pipeline_id IS NOT DISTINCT FROM $2 DESC, position DESC LIMIT 3
"""
_DUE = """
SELECT step.position, run.record, run.parameters, step.record, step.definition, (
    SELECT jsonb_agg((SELECT record - 'children' FROM steps WHERE pipeline_id = $1 AND name = parent COLLATE "C"))
    FROM jsonb_array_elements_text(step.record -> 'parents') AS parent
), (SELECT spec FROM bases WHERE run_id = $1 AND task_id = step.definition ->> 'base_task_id' COLLATE "C")
FROM steps AS step JOIN pipelines AS run ON run.id = $1
WHERE pipeline_id = $1 AND due AND step.position > $2 ORDER BY step.position LIMIT $3
"""
_ONE = "SELECT record FROM steps WHERE pipeline_id = $1 AND name = $2"


async def add(
    tx: Transaction, run: StoredPipeline, definition: NewPipeline, steps: Sequence[tuple[StoredStep, NewStep]]
) -> None:
    await tx.execute(
        "INSERT INTO pipelines (id, team, record, parameters, definition) VALUES ($1, $2, $3, $4, $5)",
        *(run.id, run.team, run, json.dumps(definition.parameters), definition.model_dump_json()),
    )
    rows = [
        (run.id, step.name, len(step.parents), step.next_id(run), step, new.model_dump_json())
        for step, new in steps
    ]
    await tx.executemany(_ADD_STEP, rows)


async def definition(db: Queries, run_id: str) -> NewPipeline:
    return NewPipeline.read(await db.fetchval("SELECT definition FROM pipelines WHERE id = $1", run_id))


async def parameters(db: Queries, run_id: str) -> dict[str, JsonValue]:
    return dict(
        json.loads(await db.fetchval("SELECT parameters FROM pipelines WHERE id = $1", run_id) or "{}")
    )


async def whole(db: Queries, run: StoredPipeline, after: int = 0) -> Pipeline:
    """With the steps that changed after that version."""
    query = "SELECT record FROM steps WHERE pipeline_id = $1 AND version > $2 ORDER BY position"
    changed = [Step.read(row["record"]) for row in await db.fetch(query, run.id, after)]
    return Pipeline.read({**dict(run), "parameters": await parameters(db, run.id), "steps": changed})


async def step(db: Queries, run_id: str, name: str) -> StoredStep:
    return StoredStep.read(await db.fetchval(_ONE, run_id, name))


async def steps(db: Queries, run_id: str, names: Collection[str]) -> list[StoredStep]:
    rows = await db.fetchmany(_ONE, [(run_id, name) for name in names]) if names else []
    return [StoredStep.read(row["record"]) for row in rows]


async def unfinished(db: Queries, run_id: str) -> list[tuple[StoredStep, bool]]:
    """Each with whether it is due."""
    query = "SELECT record, due FROM steps WHERE pipeline_id = $1 AND record ->> 'ended_at' IS NULL ORDER BY position"
    return [(StoredStep.read(record), is_due) for record, is_due in await db.fetch(query, run_id)]


class Due(NamedTuple):
    """A step that is due, with all that starting it takes."""

    run: StoredPipeline
    parameters: dict[str, JsonValue]
    step: StoredStep
    stated: NewStep
    parents: list[StoredStep]
    base: TaskSpec | None


async def due(db: Queries, run_id: str, after: int, most: int) -> tuple[list[Due], int]:
    """The next after that position, and the position of the last."""
    rows = await db.fetch(_DUE, run_id, after, most)
    found = [
        Due(
            StoredPipeline.read(run),
            json.loads(given),
            StoredStep.read(record),
            NewStep.read(stated),
            [StoredStep.read(each) for each in parents or ()],
            base and TaskSpec.read(base),
        )
        for _, run, given, record, stated, parents, base in rows
    ]
    return found, rows[-1]["position"] if rows else after


async def reusable(db: Queries, fingerprint: str, preferred: str | None) -> list[tuple[str, StoredStep]]:
    """The latest steps that succeeded with these inputs, and their pipelines. The preferred pipeline's is first."""
    return [
        (run_id, StoredStep.read(record))
        for run_id, record in await db.fetch(_REUSABLE, fingerprint, preferred)
    ]


def save_step(tx: Transaction, run: StoredPipeline, step: StoredStep) -> None:
    live = not step.status.ended
    is_due = live and (step.status is StepStatus.WAITING or step.kind == "endpoint")
    watching = ((step.task_id or step.endpoint_id) if step.sent else step.next_id(run)) if live else None
    fingerprint = step.fingerprint if step.status.succeeded else None
    tx.defer(run.id, _SAVE_STEP, run.id, step.name, run.version, is_due, watching, fingerprint, step)


def release_children(tx: Transaction, run: StoredPipeline, step: StoredStep) -> None:
    for name in step.children:
        tx.defer(run.id, _RELEASE, run.id, name)
