"""The call `tasks.get_all`. The scheduler narrows the list as far as it can, and the query does the rest."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from crossdock_chassis.problems import TooLarge
from crossdock_clearml_bridge import projects, task_reading, task_views
from crossdock_clearml_bridge.api import Answer
from crossdock_clearml_bridge.calls import Call, Calls
from crossdock_clearml_bridge.envelope import Json, UnknownProject, UnknownTask
from crossdock_clearml_bridge.queries import Asked, Query, Texts, picked
from crossdock_proto.base import Page
from crossdock_proto.events import TaskState
from crossdock_proto.rows import TaskRows
from crossdock_proto.tasks import Task, TaskStatus, TaskType

calls = Calls()

MOST_READ = 100_000
_SORTS = {"created": "created_at", "last_update": "updated_at", "last_change": "updated_at"}

Filters = dict[str, str | list[str]]


class Listing(Asked):
    project: Texts
    include_subprojects: bool | None = None


@calls.on("tasks.get_all", "tasks.get_all_ex")
async def get_all(call: Call, body: Listing) -> Json:
    query = Query(body, task_views.FIELDS)
    names = await _project_names(call, body)
    if "status" in query.reads | query.gives:
        await task_reading.settled(call, body.id)
    if body.id:
        found = await _by_id(call, query, names)
        return query.answer("tasks", await query.matching(found))
    filters, kept = _filters(query), [*body.only_fields, *(each.lstrip("+-") for each in body.order_by)]
    in_order = not body.order_by or "sort" in filters
    matches: list[Json] = []
    read = 0
    for source in [filters] if names is None else [filters | {"project": name} for name in names]:
        count = 0
        async with aclosing(_pages(call, query, source)) as pages:
            async for page in pages:
                if (read := read + len(page)) > MOST_READ:
                    raise TooLarge(
                        f"this list would have to read over {MOST_READ:,} tasks",
                        "Give a project, a parent, a status, a tag or a plain name.",
                    )
                found = await query.matching(page)
                matches += [picked(each, body.only_fields and [*kept, "created"]) for each in found]
                count += len(found)
                if query.needed and len(matches) > 2 * query.needed:
                    matches = _newest_first(query, matches)
                if in_order and query.needed and count >= query.needed:
                    break
    return await asyncio.to_thread(lambda: query.answer("tasks", _newest_first(query, matches)))


def _newest_first(query: Query, tasks: list[Json]) -> list[Json]:
    """Among those that the query's order does not tell apart."""
    return query.ordered(sorted(tasks, key=lambda task: task["created"], reverse=True))


async def _project_names(call: Call, body: Listing) -> list[str] | None:
    """None for all."""
    if not body.project:
        return None
    names = []
    for project_id in dict.fromkeys(body.project):
        with suppress(UnknownProject):
            names.append((await projects.by_id(call.api, project_id)).name)
    if body.include_subprojects:
        above = tuple(f"{name}/" for name in names)
        names += [each.name for each in await projects.every(call.api) if each.name.startswith(above)]
    return list(dict.fromkeys(names))


async def _by_id(call: Call, query: Query, names: list[str] | None) -> list[Json]:
    async def fetched(path: str, answer: type[Answer]) -> list[Answer]:
        async def fetch(task_id: str) -> Answer | None:
            with suppress(UnknownTask):
                return await task_reading.part(call, task_id, path, answer)
            return None

        return list(filter(None, await task_reading.for_each(list(dict.fromkeys(query.asked.id)), fetch)))

    wanted = query.reads | query.gives
    # Every script asks for its own status every two seconds.
    if wanted <= task_views.OF_STATE | task_views.MESSAGES:
        states = [
            each for each in await fetched("/state", TaskState) if names is None or each.project in names
        ]
        held = await task_reading.held_ends(call, states)
        return [task_views.of_state(each, held.get(each.id)) for each in states]
    tasks = [each for each in await fetched("", Task) if names is None or each.project in names]
    return await task_reading.views(call, tasks, wanted, listed=False)


async def _pages(call: Call, query: Query, filters: Filters) -> AsyncGenerator[list[Json]]:
    wanted, cursor = query.reads | query.gives, dict[str, str]()
    while True:
        if wanted <= task_views.OF_ROW:
            rows = await call.api.get("/tasks/rows", TaskRows, {**filters, **cursor, "limit": 500})
            held, following = await task_reading.held_ends(call, rows.items), rows.next_cursor
            yield [task_views.of_row(row, held.get(row.id)) for row in rows.items]
        else:
            page = await call.api.get("/tasks", Page[Task], {**filters, **cursor, "limit": 100})
            following = page.next_cursor
            yield await task_reading.views(call, page.items, wanted, listed=True)
        if following is None:
            return
        cursor = {"cursor": following}


def _filters(query: Query) -> Filters:
    """The scheduler's, which may let more through than the query does but never fewer."""
    asked, filters = query.asked, Filters()
    given = {
        name: each if isinstance(each, list) else [each] for name, each in (asked.model_extra or {}).items()
    }
    if statuses := _statuses(given.get("status", [])):
        filters["status"] = statuses
    for name, fits in (("type", list(TaskType).__contains__), ("parent", projects.is_id), ("user", _is_name)):
        match given.get(name):
            case [str(one)] if fits(one):
                filters[name] = one
    if query.name and _is_name(query.name.literal):
        filters["name"] = query.name.literal
    plain = [tag for tag in asked.tags if _is_name(tag) and not tag.startswith(("-", "__$"))]
    if plain and (asked.tags == plain[:1] or asked.tags == ["__$all", *plain]):
        filters["tag"] = plain[:20]
    match asked.order_by:
        case [order] if order.lstrip("+-") in _SORTS:
            filters["sort"] = "-" * order.startswith("-") + _SORTS[order.lstrip("+-")]
    return filters


def _statuses(theirs: list[object]) -> list[str]:
    ours = {status for status, name in task_views.STATUSES.items() if name in theirs}
    if "published" in theirs:
        ours |= {TaskStatus.COMPLETED, TaskStatus.ABORTED}
    if ours & {TaskStatus.COMPLETED, TaskStatus.ABORTED}:
        ours.add(TaskStatus.RUNNING)  # Its end may be held.
    if "in_progress" in theirs:
        ours.add(TaskStatus.FAILED)  # It may be an open dataset.
    return sorted(ours)


def _is_name(text: str) -> bool:
    return 0 < len(text) <= 256 and text.isprintable()
