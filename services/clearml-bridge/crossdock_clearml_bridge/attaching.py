"""The calls `tasks.*` that attach artifacts and models to a task, or take them off."""

from crossdock_clearml_bridge import artifacts, model_links, task_reading
from crossdock_clearml_bridge.calls import Body, Call, Calls
from crossdock_clearml_bridge.envelope import Json
from crossdock_clearml_bridge.task_reading import Ref
from crossdock_proto.base import Name
from crossdock_proto.tasks import TaskEdit

calls = Calls()


class NewArtifacts(Ref):
    artifacts: list[artifacts.Theirs]


class OldArtifacts(Ref):
    artifacts: list[artifacts.Key]


class NewLink(Ref):
    model: str
    name: Name | None = None
    type: model_links.Kind = "output"


class OldLink(Body):
    name: Name
    type: model_links.Kind = "output"


class OldLinks(Ref):
    models: list[OldLink]


@calls.on("tasks.add_or_update_artifacts")
async def add_artifacts(call: Call, body: NewArtifacts) -> Json:
    task = await task_reading.load(call, body.task)
    patch = await artifacts.patch_for(call, task, body.artifacts)
    await call.api.send("PATCH", f"/tasks/{task.id}", TaskEdit(patch={"artifacts": patch}))
    return {"updated": 1}


@calls.on("tasks.delete_artifacts")
async def delete_artifacts(call: Call, body: OldArtifacts) -> Json:
    task = await task_reading.load(call, body.task)
    patch = dict.fromkeys(each.key for each in body.artifacts)
    await call.api.send("PATCH", f"/tasks/{task.id}", TaskEdit(patch={"artifacts": patch}))
    return {"deleted": 1}


@calls.on("tasks.add_or_update_model")
async def add_model(call: Call, body: NewLink) -> Json:
    await model_links.link(call, await task_reading.load(call, body.task), body.type, body.name, body.model)
    return {"updated": 1}


@calls.on("tasks.delete_models")
async def delete_models(call: Call, body: OldLinks) -> Json:
    task = await task_reading.load(call, body.task)
    for each in body.models:
        await model_links.unlink(call, task, each.type, each.name)
    return {"updated": 1}
