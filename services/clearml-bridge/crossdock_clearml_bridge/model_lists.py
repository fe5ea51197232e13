"""The call `models.get_all`, over the team's models and those of the client's that have no stored files."""

from collections.abc import AsyncIterator, Iterable
from contextlib import suppress

from crossdock_clearml_bridge import addresses, hosted, model_cards, model_rows, models, projects
from crossdock_clearml_bridge.calls import Call, Calls
from crossdock_clearml_bridge.envelope import Json, UnknownModel
from crossdock_clearml_bridge.model_cards import DETAILS, Known
from crossdock_clearml_bridge.queries import Asked, Query, Texts
from crossdock_proto.base import Page
from crossdock_proto.models import ModelState

calls = Calls()

_AT_ONCE = 500


class Listing(Asked):
    uri: Texts


@calls.on("models.get_all", "models.get_all_ex")
async def get_all(call: Call, body: Listing) -> Json:
    team = await hosted.reading_team(call)
    if body.id or body.uri:
        named = await _whole(call, body.id or await _ids_at(call, team, body.uri))
        # They were found under any of their ids, and are shown under the newest.
        query = Query(body.model_copy(update={"id": [], "search_hidden": True}), model_cards.FIELDS)
        return query.answer("models", await query.matching(named))
    query = Query(body, model_cards.FIELDS)
    matches: list[Json] = []
    async for some in _every(call, team, _only_task(body)):
        if query.reads & DETAILS:
            records = await _whole(call, (known.shown_id for known in some))
        else:
            records = [model_cards.theirs(known, call.files_url) for known in some]
        matches += await query.matching(records)
    matches = query.ordered(matches)
    if query.gives & DETAILS and not query.reads & DETAILS:
        first = (query.needed or 0) - (body.size or body.page_size or 0)
        matches[first:] = await _whole(call, (each["id"] for each in matches[first:]))
    return query.answer("models", matches)


def _only_task(body: Listing) -> str | None:
    match (body.model_extra or {}).get("task"):
        case str(task_id) | [str(task_id)] if projects.is_id(task_id):
            return task_id
    return None


async def _ids_at(call: Call, team: str, uris: list[str]) -> list[str]:
    stored = [addresses.stored_at(path) for uri in uris for path in addresses.paths_in(uri)]
    given = await model_rows.ids_at(call.database, team, [uri for uri in uris if "\0" not in uri])
    return [*(each.key for each in stored if each and each.kind == "models"), *given]


async def _whole(call: Call, ids: Iterable[str]) -> list[Json]:
    found = {}
    for model_id in ids:
        with suppress(UnknownModel):
            known = await models.find(call, model_id)
            found[known.id] = model_cards.theirs(known, call.files_url)
    return list(found.values())


async def _every(call: Call, team: str, task_id: str | None) -> AsyncIterator[list[Known]]:
    """Of one that the client has overwritten, only the newest version."""
    project_ids: dict[str, str] | None = None
    asked = {"limit": str(_AT_ONCE)} | ({"task": task_id} if task_id else {})
    while True:
        page = await call.api.get("/models", Page[ModelState], asked)
        cards = await model_rows.by_ids(call.database, team, [model.id for model in page.items])
        if project_ids is None and any(model.id not in cards for model in page.items):
            project_ids = {each.name: each.id for each in await projects.every(call.api)}
        yield [
            cards[model.id].with_newest(model)
            if model.id in cards
            else model_cards.of_ours(model, (project_ids or {}).get(model.project))
            for model in page.items
            if model.id not in cards or cards[model.id].shown_id == model.id
        ]
        if page.next_cursor is None:
            break
        asked["cursor"] = page.next_cursor
    after = ""
    while some := await model_rows.without_files(call.database, team, task_id, after, _AT_ONCE):
        yield some
        after = some[-1].id
