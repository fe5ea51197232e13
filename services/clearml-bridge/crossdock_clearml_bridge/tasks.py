"""The calls `tasks.*` that make, read and edit a task."""

from typing import Literal

from pydantic import Field

from crossdock_chassis.problems import Conflict, Refusal, Unavailable
from crossdock_clearml_bridge import (
    artifacts,
    local_runs,
    model_links,
    projects,
    scripts,
    task_patches,
    task_views,
)
from crossdock_clearml_bridge.calls import Body, Call, Calls
from crossdock_clearml_bridge.envelope import Json, WrongStatus
from crossdock_clearml_bridge.queries import Texts
from crossdock_clearml_bridge.task_patches import Container, Execution, Item, Links, Sections, Stated
from crossdock_clearml_bridge.task_reading import Ref, load, settled, views
from crossdock_proto.tasks import Task

calls = Calls()

UPDATED: Json = {"updated": 1, "fields": {}}


class Edit(Stated, Ref):
    pass


class Several(Body):
    tasks: Texts
    names: Texts


class Clone(Ref):
    new_task_name: str | None = None
    new_task_comment: str | None = None
    new_task_tags: list[str] | None = None
    new_task_system_tags: list[str] | None = None
    new_task_parent: str | None = None
    new_task_project: str | None = None
    new_project_name: str | None = None
    new_task_hyperparams: Sections | None = None
    new_task_configuration: dict[str, Item] | None = None
    new_task_container: Container | None = None
    new_task_input_models: list[Json] | None = None
    execution_overrides: Execution | None = None


class Requirements(Ref):
    requirements: Json


class Parameters(Ref):
    hyperparams: list[Item] = Field(max_length=10_000)
    replace_hyperparams: Literal["none", "section", "all"] | None = None


class Configurations(Ref):
    configuration: list[Item] = Field(max_length=10_000)
    replace_configuration: bool | None = None


class ConfigurationNames(Ref):
    configuration: Texts


async def change(call: Call, task: Task, patch: Json) -> None:
    if patch:
        try:
            await call.api.send("PATCH", f"/tasks/{task.id}", {"patch": patch})
        except Conflict as error:
            raise WrongStatus(error.problem.message, "Clone it, or reset it.") from None


async def _edit(call: Call, task: Task, stated: Stated) -> Json:
    patch = task_patches.patch(task, stated)
    if stated.project and stated.project != task.project_id:
        patch["project"] = (await projects.by_id(call.api, stated.project)).name
    if stated.output_dest is not None and (uri := projects.output_uri(stated.output_dest)) != task.output_uri:
        patch["output_uri"] = uri
    if stated.script is not None:
        patch |= await scripts.to_ours(call, task, stated.script)
    if stated.execution and stated.execution.artifacts is not None:
        patch |= await artifacts.to_ours(call, task, stated.execution.artifacts)
    if local_runs.is_lost(task) and task_views.status(task, None) == "in_progress":
        await call.runs.take_up(call.api, task)
    await change(call, task, patch)
    if stated.models:
        await _link_models(call, task, stated.models)
    return UPDATED


async def _link_models(call: Call, task: Task, wanted: Links) -> None:
    linked = (await model_links.to_theirs(call, [task]))[task.id]
    for kind, links in wanted.items():
        for link in links or ():
            if dict(link) not in linked[kind]:
                await model_links.link(call, task, kind, link.name, link.model)


async def _furnished(call: Call, task: Task, stated: Stated) -> Json:
    """A new draft whose contents are refused does not stay."""
    try:
        await _edit(call, task, stated)
    except Refusal as error:
        if type(error) is not Unavailable:
            await call.api.send("DELETE", f"/tasks/{task.id}")
        raise
    return {"id": task.id}


@calls.on("tasks.create")
async def create(call: Call, body: Stated) -> Json:
    new = body.model_dump(include={"name", "type", "comment", "tags"}, exclude_none=True)
    new |= {"system_tags": task_patches.system_tags(body.system_tags or []), "parent": body.parent or None}
    if body.project:
        new["project"] = (await projects.by_id(call.api, body.project)).name
    return await _furnished(call, await call.api.post("/tasks", new, Task), body)


@calls.on("tasks.clone")
async def clone(call: Call, body: Clone) -> Json:
    source = await load(call, body.task)
    [shown] = await views(call, [source], {"models", "execution"}, listed=False)
    patch: Json = {"project": body.new_project_name} if body.new_project_name else {}
    if task_views.PUBLISHED in source.system_tags:
        patch["system_tags"] = [tag for tag in shown["system_tags"] if tag != "archived"]
    inputs = [each for each in shown["execution"]["artifacts"] if each.get("mode") == "input"]
    given = body.model_dump(exclude_none=True)
    stated = Stated.model_validate(
        {
            "hyperparams": shown["hyperparams"],
            "execution": {"artifacts": inputs or None} | given.get("execution_overrides", {}),
            "models": {"input": given.get("new_task_input_models", shown["models"]["input"])},
        }
        | {name.removeprefix("new_task_"): value for name, value in given.items()}
    )
    return await _furnished(
        call, await call.api.post(f"/tasks/{source.id}/clone", {"patch": patch}, Task), stated
    )


@calls.on("tasks.get_by_id")
async def get_by_id(call: Call, body: Ref) -> Json:
    await settled(call, [body.task])
    [view] = await views(call, [await load(call, body.task)], task_views.FIELDS, listed=False)
    return {"task": view}


@calls.on("tasks.edit", "tasks.update")
async def edit(call: Call, body: Edit) -> Json:
    return await _edit(call, await load(call, body.task), body)


@calls.on("tasks.set_requirements")
async def set_requirements(call: Call, body: Requirements) -> Json:
    return await _edit(call, await load(call, body.task), Stated(script={"requirements": body.requirements}))


@calls.on("tasks.archive")
async def archive(call: Call, body: Several) -> Json:
    for task_id in body.tasks:
        task = await load(call, task_id)
        await _edit(call, task, Stated(system_tags=[*dict.fromkeys([*task.system_tags, "archived"])]))
    return {"archived": len(body.tasks)}


@calls.on("tasks.get_hyper_params")
async def get_hyper_params(call: Call, body: Several) -> Json:
    found = []
    for task_id in body.tasks:
        sections = task_views.hyperparams(await load(call, task_id)).values()
        found.append(
            {"task": task_id, "hyperparams": [each for named in sections for each in named.values()]}
        )
    return {"params": found}


@calls.on("tasks.edit_hyper_params")
async def edit_hyper_params(call: Call, body: Parameters) -> Json:
    task = await load(call, body.task)
    replaced = {each.section for each in body.hyperparams if body.replace_hyperparams == "section"}
    sections = {
        section: named
        for section, named in task_views.hyperparams(task).items()
        if section not in replaced and body.replace_hyperparams != "all"
    }
    for each in body.hyperparams:
        sections.setdefault(each.section or "", {})[each.name or ""] = each.ours()
    return await _edit(call, task, Stated.model_validate({"hyperparams": sections}))


@calls.on("tasks.delete_hyper_params")
async def delete_hyper_params(call: Call, body: Parameters) -> Json:
    task, gone = await load(call, body.task), {(each.section, each.name) for each in body.hyperparams}
    sections = {
        section: {name: each for name, each in named.items() if (section, name) not in gone}
        for section, named in task_views.hyperparams(task).items()
        if (section, None) not in gone
    }
    await _edit(call, task, Stated.model_validate({"hyperparams": sections}))
    return {"deleted": 1}


@calls.on("tasks.get_configurations")
async def get_configurations(call: Call, body: Several) -> Json:
    found = []
    for task_id in body.tasks:
        named = task_views.configuration(await load(call, task_id))
        wanted = [each for name, each in named.items() if name in body.names or not body.names]
        found.append({"task": task_id, "configuration": wanted})
    return {"configurations": found}


@calls.on("tasks.edit_configuration")
async def edit_configuration(call: Call, body: Configurations) -> Json:
    task = await load(call, body.task)
    named = {} if body.replace_configuration else task_views.configuration(task)
    named |= {each.name or "": each.ours() for each in body.configuration}
    return await _edit(call, task, Stated.model_validate({"configuration": named}))


@calls.on("tasks.delete_configuration")
async def delete_configuration(call: Call, body: ConfigurationNames) -> Json:
    await change(call, await load(call, body.task), {"configuration": dict.fromkeys(body.configuration)})
    return {"deleted": 1}
