"""Which models a task took and made, under the client's names for them.

The client links a model before it has files, and so before Crossdock has it. Such links stay here, since a task's
record must name only models that exist. The scheduler adds an output to that record once it is registered.
"""

from collections.abc import Sequence
from typing import Literal

from crossdock_clearml_bridge import hosted, model_rows, models
from crossdock_clearml_bridge.calls import Call
from crossdock_clearml_bridge.envelope import Json
from crossdock_proto.tasks import ModelLink, Task, TaskEdit

Kind = Literal["input", "output"]


async def to_theirs(call: Call, tasks: Sequence[Task]) -> dict[str, Json]:
    """By task. They must be of one team, and have been read as the caller."""
    query = "SELECT * FROM model_links WHERE task_id = ANY($1) ORDER BY position"
    named: dict[tuple[str, str], dict[str, str]] = {}
    for row in await call.database.fetch(query, [task.id for task in tasks]):
        named.setdefault((row["task_id"], row["kind"]), {})[row["model_id"]] = row["name"]
    ids = [link.id for task in tasks for link in task.models.output]
    ids += [model_id for names in named.values() for model_id in names]
    cards = await model_rows.by_ids(call.database, tasks[0].team, ids) if ids else {}

    def links(task: Task, kind: Kind) -> list[Json]:
        recorded = [(link.id, link.name) for link in getattr(task.models, kind)]
        names = {
            cards[model_id].shown_id if model_id in cards else model_id: name
            for model_id, name in (*recorded, *named.get((task.id, kind), {}).items())
        }
        return [{"name": name, "model": model_id} for model_id, name in names.items()]

    return {task.id: {"input": links(task, "input"), "output": links(task, "output")} for task in tasks}


async def link(call: Call, task: Task, kind: Kind, name: str | None, model_id: str) -> None:
    """It takes the place of any link of that name."""
    team, known = await hosted.writing_team(call), await models.find(call, model_id)
    name = name or known.card.name
    if known.newest and not (kind == "output" and known.newest.task_id == task.id):
        return await _replace(call, task, kind, name, ModelLink(name=name, id=known.newest.id))
    if kind == "input":
        await _replace(call, task, kind, name, None)
    await call.database.execute(
        """INSERT INTO model_links VALUES ($1, $2, $3, $4, $5)
           ON CONFLICT (task_id, kind, name) DO UPDATE SET model_id = $5""",
        *(team, task.id, kind, name, known.id),
    )
    return None


async def unlink(call: Call, task: Task, kind: Kind, name: str) -> None:
    await hosted.writing_team(call)
    await _replace(call, task, kind, name, None)


async def _replace(call: Call, task: Task, kind: Kind, name: str, new: ModelLink | None) -> None:
    before: list[ModelLink] = getattr(task.models, kind)
    if new not in before:
        after = [each for each in before if each.name != name] + ([new] if new else [])
        if after != before:
            await call.api.send("PATCH", f"/tasks/{task.id}", TaskEdit(patch={"models": {kind: after}}))
            setattr(task.models, kind, after)
    query = "DELETE FROM model_links WHERE task_id = $1 AND kind = $2 AND name = $3"
    await call.database.execute(query, task.id, kind, name)


async def forget(call: Call, task: Task) -> None:
    """For a task that the caller has just reset or deleted."""
    await call.database.execute("DELETE FROM model_links WHERE task_id = $1", task.id)
