"""What a model was made from: noted when it is registered, and read back through deleted models too."""

from crossdock_chassis.database import Queries
from crossdock_proto.lineage import DatasetTaken, Lineage, LineageModel, Origin
from crossdock_proto.tasks import Task

MOST_MODELS = 100
_MOST_DATASETS = 1000

_MODELS = """
    SELECT id, summary || jsonb_build_object('origin', origin, 'aliases', ARRAY(
        SELECT alias FROM aliases WHERE model_id = models.id ORDER BY alias)) AS record
    FROM models WHERE team = $1 AND id = ANY($2)
    UNION ALL
    SELECT id, summary || jsonb_build_object('origin', origin, 'deleted_at', deleted_at)
    FROM deleted_models WHERE team = $1 AND id = ANY($2)"""


async def origin_of(db: Queries, task: Task) -> Origin:
    """A copy, since the task may later be reset, edited or deleted."""
    datasets = await db.fetch(
        """SELECT dataset_id AS id, name, version, digest FROM dataset_uses WHERE team = $1 AND task_id = $2
           ORDER BY used_at, dataset_id LIMIT $3""",
        *(task.team, task.id, _MOST_DATASETS),
    )
    # Anyone in the team can write any id into a task's list.
    linked = list(dict.fromkeys(link.id for link in task.models.input))
    known = {row["id"] for row in await db.fetch(f"SELECT id FROM ({_MODELS}) AS known", task.team, linked)}
    return Origin(
        task_id=task.id,
        task_name=task.name,
        repository=task.code.repository,
        branch=task.code.branch,
        commit=task.code.commit,
        has_diff=bool(task.code.diff),
        snapshot=task.code.snapshot.digest if task.code.snapshot else None,
        datasets=[DatasetTaken(**row) for row in datasets],
        input_models=[each for each in linked if each in known],
    )


async def of_model(db: Queries, team: str, model_id: str) -> Lineage:
    found: dict[str, LineageModel] = {}
    wanted = [model_id]
    while wanted and len(found) < MOST_MODELS:
        asked = wanted[: MOST_MODELS - len(found)]
        records = {row["id"]: row["record"] for row in await db.fetch(_MODELS, team, asked)}
        generation = [LineageModel.read(records[each]) for each in asked if each in records]
        found |= {model.id: model for model in generation}
        later = [*wanted[len(asked) :], *(each for model in generation for each in _made_from(model))]
        wanted = [each for each in dict.fromkeys(later) if each not in found]
    return Lineage(models=list(found.values()), truncated=bool(wanted))


def _made_from(model: LineageModel) -> list[str]:
    base = model.adapter.base_id if model.adapter else None
    return [
        each for each in (model.parent, base, *(model.origin.input_models if model.origin else ())) if each
    ]
