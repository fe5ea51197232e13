"""Base tasks. A run keeps a copy of each, so that editing or deleting one does not change a run under way."""

from collections.abc import Iterable, Mapping

from crossdock_chassis import task_edits
from crossdock_chassis.database import Queries, Transaction
from crossdock_chassis.problems import Invalid, suggestion
from crossdock_proto.tasks import Task, TaskSpec


def cloned(task: Task, system_tag: str) -> TaskSpec:
    return task_edits.spec_of(task).model_copy(update={"parent": task.id, "system_tags": [system_tag]})


def require_parameters(spec: TaskSpec, names: Iterable[str]) -> None:
    """A section that no run has recorded takes any name, since only the script knows its own."""
    for full_name in names:
        section, name = task_edits.locate(spec.parameters, full_name)
        known = spec.parameters.get(section, {})
        if name not in known and not all(each.edited for each in known.values()):
            hint = suggestion(full_name, (f"{section}/{each}" for each in known))
            raise Invalid(f'task "{spec.name}" has no parameter "{full_name}"{hint}')


async def add(tx: Transaction, run_id: str, specs: Mapping[str, TaskSpec]) -> None:
    rows = [(run_id, task_id, spec.model_dump_json()) for task_id, spec in specs.items()]
    await tx.executemany("INSERT INTO bases VALUES ($1, $2, $3)", rows)


async def get(db: Queries, run_id: str, task_id: str) -> TaskSpec:
    return TaskSpec.read(
        await db.fetchval("SELECT spec FROM bases WHERE run_id = $1 AND task_id = $2", run_id, task_id)
    )
