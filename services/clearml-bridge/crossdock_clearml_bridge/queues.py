"""The calls `queues.*` and `workers.*`. Queues come from the set-up file, so they can only be read."""

from crossdock_chassis.problems import suggestion
from crossdock_clearml_bridge.api import Api
from crossdock_clearml_bridge.calls import Body, Call, Calls
from crossdock_clearml_bridge.envelope import Json, UnknownQueue, Unsupported
from crossdock_clearml_bridge.queries import Asked, Query
from crossdock_proto.base import Page
from crossdock_proto.rows import TaskRows
from crossdock_proto.setup import QueueView

calls = Calls()

MOST_ENTRIES = 500
_FIELDS = ("id", "name", "tags", "system_tags", "entries")


class Ref(Body):
    queue: str


async def find(api: Api, *, queue_id: str | None = None, name: str | None = None) -> QueueView:
    granted = await _granted(api)
    for queue in granted:
        if queue.id == queue_id or queue.name == name:
            return queue
    if name is None:
        raise UnknownQueue(f'your team has no queue with the id "{(queue_id or "")[:64]}"')
    close = suggestion(name[:256], [queue.name for queue in granted])
    raise UnknownQueue(f'your team has no queue "{name[:256]}"{close}', "`crossdock queue list` shows them.")


@calls.on("queues.get_by_id")
async def get_by_id(call: Call, body: Ref) -> Json:
    """The client first tries a queue's name here, and takes the refusal to mean that it is one."""
    queue = await find(call.api, queue_id=body.queue)
    return {"queue": _theirs(queue) | {"entries": await _entries(call.api, queue)}}


@calls.on("queues.get_all", "queues.get_all_ex")
async def get_all(call: Call, body: Asked) -> Json:
    query, granted = Query(body, _FIELDS), {queue.id: queue for queue in await _granted(call.api)}
    found = await query.matching(map(_theirs, granted.values()))
    for queue in found if "entries" in query.gives else ():
        queue["entries"] = await _entries(call.api, granted[queue["id"]])
    return query.answer("queues", found)


@calls.on("queues.get_num_entries")
async def get_num_entries(call: Call, body: Ref) -> Json:
    return {"num": (await find(call.api, queue_id=body.queue)).queued}


@calls.on("queues.create", "queues.update", "queues.delete")
async def change(call: Call, body: Body) -> Json:
    raise Unsupported("Crossdock's queues come from its set-up file", "An operator runs `crossdock apply`.")


@calls.on("workers.get_all")
async def get_workers(call: Call, body: Body) -> Json:
    """No process waits on a queue in Crossdock. The optimizer asks, to plot how many do."""
    await call.api.identity()
    return {"workers": []}


async def _granted(api: Api) -> list[QueueView]:
    return [queue async for queue in api.items("/queues", Page[QueueView])]


async def _entries(api: Api, queue: QueueView) -> list[Json]:
    if not queue.queued:
        return []
    wanted = {"queue": queue.name, "status": "queued", "sort": "created_at", "limit": str(MOST_ENTRIES)}
    rows = (await api.get("/tasks/rows", TaskRows, wanted)).items
    rows.sort(key=lambda row: (-row.priority, row.enqueued_at or row.created_at))
    return [{"task": row.id, "added": row.enqueued_at} for row in rows]


def _theirs(queue: QueueView) -> Json:
    return {"id": queue.id, "name": queue.name, "tags": [], "system_tags": []}
