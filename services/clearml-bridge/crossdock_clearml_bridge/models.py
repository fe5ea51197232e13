"""The calls `models.*`, but for lists."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from crossdock_chassis.problems import Conflict, NotFound, Refusal, Unauthenticated, Unavailable
from crossdock_clearml_bridge import hosted, model_cards, model_rows, projects
from crossdock_clearml_bridge.calls import Body, Call, Calls
from crossdock_clearml_bridge.envelope import Json, UnknownModel
from crossdock_clearml_bridge.model_cards import Card, Changes, Item, Known
from crossdock_clearml_bridge.queries import Texts
from crossdock_proto.base import new_id, now
from crossdock_proto.models import Model, manifest_digest

calls = Calls()

_TRIES = 5
_ARCHIVED = "archived"


class Ref(Body):
    model: str


class Edit(Changes, Ref):
    pass


class NewMetadata(Ref):
    metadata: list[Item]
    replace_metadata: bool | None = None


class OldMetadata(Ref):
    keys: list[str]


class Deletion(Ref):
    force: bool | None = None


class Many(Body):
    ids: Texts


async def find(call: Call, model_id: str) -> Known:
    """Any version's id finds the newest, as the client expects of a model that it has overwritten."""
    with suppress(NotFound):
        if projects.is_id(model_id):
            team = await hosted.reading_team(call)
            known = (await model_rows.by_ids(call.database, team, [model_id])).get(model_id)
            if known and not known.versions:
                return known
            model = await call.api.get(f"/models/{known.shown_id if known else model_id}", Model)
            if known:
                return known.with_newest(model)
            homes = await projects.every(call.api, model.project)
            return model_cards.of_ours(model, homes[0].id if homes else None)
    raise UnknownModel(f'your team has no model with the id "{model_id[:64]}"')


async def _change(call: Call, model_id: str, changes: Callable[[Card], Json], uri: str | None = None) -> None:
    """A script and its upload's thread edit one model at once. Each step here can be repeated."""
    await hosted.writing_team(call)
    for _ in range(_TRIES):
        known = await find(call, model_id)
        after = await _applied(call, known, changes(known.card), uri)
        unchanged = (model_cards.to_keep(after), after.versions) == (
            model_cards.to_keep(known),
            known.versions,
        )
        if unchanged or await model_rows.save(call.database, after):
            return
    raise Unavailable("the model is being changed by others just now", "Try again shortly.")


async def _applied(call: Call, known: Known, changes: Json, uri: str | None) -> Known:
    """With our own records brought into line."""
    content = None
    if uri and model_cards.is_news(known, uri):
        content = await hosted.at_url(call, uri)
        changes = changes | {"uri": uri, "in_store": content is not None}
    if known.card.published and changes.get("published", True) and "uri" in changes and uri != known.card.uri:
        raise Conflict(f'the model "{known.card.name}" is published, so it takes no other files')
    known = known._replace(card=model_cards.changed(known.card, changes))
    if content:
        known = await _with_files(call, known, content)
    if known.newest and (edit := model_cards.edit_for(known.newest, known.card)):
        await call.api.patch(f"/models/{known.newest.id}", edit, Model)
    return known


async def _with_files(call: Call, known: Known, content: hosted.Content) -> Known:
    card = known.card
    project = await projects.by_id(call.api, card.project_id) if card.project_id else None
    new = model_cards.next_version(known, content, project.name if project else None)
    if known.newest and known.newest.digest == manifest_digest(new.files):
        return known
    if card.parent:
        new.parent = None
        with suppress(UnknownModel):  # One with no files is none of ours.
            new.parent = next(reversed((await find(call, card.parent)).versions), None)
    model = await call.api.post("/models", new, Model)
    return known._replace(versions=(*known.versions, model.id), newest=model)


async def publish(call: Call, model_id: str) -> None:
    await _change(call, model_id, lambda _: {"published": True})


@calls.on("models.get_by_id")
async def get_by_id(call: Call, body: Ref) -> Json:
    return {"model": model_cards.theirs(await find(call, body.model), call.files_url)}


@calls.on("models.create")
async def create(call: Call, body: Changes) -> Json:
    team, user = await hosted.writing_team(call), (await call.api.identity()).name
    known = Known(new_id(), team, Card(name=body.name or "", user=user, created_at=now()))
    await model_rows.save(call.database, await _applied(call, known, body.ours(), body.uri))
    return {"id": known.id, "created": True}


@calls.on("models.edit", "models.update")
async def edit(call: Call, body: Edit) -> Json:
    await _change(call, body.model, lambda _: body.ours(), body.uri)
    return {"updated": 1, "fields": {}}


@calls.on("models.set_ready")
async def set_ready(call: Call, body: Ref) -> Json:
    await publish(call, body.model)
    return {"updated": 1}


@calls.on("models.add_or_update_metadata")
async def add_metadata(call: Call, body: NewMetadata) -> Json:
    given = Changes(metadata=body.metadata).ours()["metadata"]
    await _change(
        call, body.model, lambda card: {"metadata": given if body.replace_metadata else card.metadata | given}
    )
    return {"updated": 1}


@calls.on("models.delete_metadata")
async def delete_metadata(call: Call, body: OldMetadata) -> Json:
    gone = set(body.keys)
    await _change(
        call,
        body.model,
        lambda card: {"metadata": {key: item for key, item in card.metadata.items() if key not in gone}},
    )
    return {"updated": 1}


@calls.on("models.delete")
async def delete(call: Call, body: Deletion) -> Json:
    """With all its versions. The oldest goes first, so that a refusal leaves the one that the client sees."""
    await hosted.writing_team(call)
    known = await find(call, body.model)
    if known.card.published and not body.force:
        raise Conflict(f'the model "{known.card.name}" is published', "Pass force=True to delete it.")
    for version in known.versions:
        await call.api.send("DELETE", f"/models/{version}")
    await model_rows.delete(call.database, known)
    return {"deleted": True, "url": model_cards.theirs(known, call.files_url)["uri"]}


@calls.on("models.archive_many")
async def archive_many(call: Call, body: Many) -> Json:
    def tagged(card: Card) -> Json:
        return {"system_tags": list(dict.fromkeys([*card.system_tags, _ARCHIVED]))}

    return await _each(body, "archived", lambda model_id: _change(call, model_id, tagged))


@calls.on("models.unarchive_many")
async def unarchive_many(call: Call, body: Many) -> Json:
    def untagged(card: Card) -> Json:
        return {"system_tags": [tag for tag in card.system_tags if tag != _ARCHIVED]}

    return await _each(body, "unarchived", lambda model_id: _change(call, model_id, untagged))


async def _each(body: Many, done: str, work: Callable[[str], Awaitable[object]]) -> Json:
    succeeded, failed = [], []
    for model_id in body.ids:
        try:
            await work(model_id)
        except (Unavailable, Unauthenticated):
            raise
        except Refusal as refusal:
            failed.append({"id": model_id, "error": {"msg": refusal.problem.message}})
        else:
            succeeded.append({"id": model_id, done: True})
    return {"succeeded": succeeded, "failed": failed}
