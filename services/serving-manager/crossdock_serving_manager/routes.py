"""HTTP in: from users, through the gateway."""

import time
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query

from crossdock_chassis.database import Queries, Transaction
from crossdock_chassis.dependencies import (
    Caller,
    Db,
    Member,
    OtherServices,
    OwnReplicas,
    TraceParent,
    Viewer,
    provided,
)
from crossdock_chassis.paging import Cursor, Limit, page
from crossdock_chassis.problems import Conflict, NotFound, Unavailable
from crossdock_chassis.service import Chassis
from crossdock_proto.base import Page, now
from crossdock_proto.endpoints import Endpoint, EndpointEdit, NewEndpoint, Revision, RollbackChoice, Scaling
from crossdock_proto.routes import API
from crossdock_serving_manager import (
    editing,
    naming,
    registry,
    replica_task,
    revisions,
    status,
    store,
)
from crossdock_serving_manager.keeper import Keeper, begin_span
from crossdock_serving_manager.records import StoredEndpoint

MOST_ENDPOINTS = 1000
"""In one team."""
_TRIES = 5

public = APIRouter(prefix=API, tags=["endpoints"])

Keeping = Annotated[Keeper, provided(Keeper)]


@public.post("/endpoints", status_code=201)
async def create_endpoint(
    new: NewEndpoint, caller: Member, db: Db, peers: OtherServices, keeper: Keeping, parent: TraceParent
) -> Endpoint:
    """Serve a model. A model, queue or engine that cannot be used is refused at once."""
    at = now()
    revision = await editing.first_revision(peers, caller, new, at)
    endpoint = StoredEndpoint(
        id=new.id,
        team=caller.team,
        user=caller.name,
        name=naming.choose_name(new.name, revision.model_name, revision.adapter_names),
        queue=new.queue,
        cluster=new.cluster,
        volumes=new.volumes,
        revisions=[revision],
        scaling=editing.scaling_after(Scaling(), new, new.replica_count),
        replica_count=0,
        span=begin_span(new.id, caller.team, revision, _pipelines_span(caller, parent), at),
        created_at=at,
        updated_at=at,
    )
    await editing.require_runnable(peers, endpoint)
    async with db.transaction() as tx:
        await registry.claim(tx, peers, caller.team, revision.model_ids)
        owners = await store.lock_names(tx, caller.team)
        if earlier := await store.get(tx, new.id):
            if earlier.team != caller.team:
                raise Conflict(f"the id {new.id} is taken", "Choose a random one, or leave it out.")
            return keeper.view(earlier)
        if len(set(owners.values())) >= MOST_ENDPOINTS:
            raise Conflict(f"a team can have {MOST_ENDPOINTS} endpoints", "Delete some that are not in use.")
        name = naming.choose_name(new.name, revision.model_name, {*owners, *revision.adapter_names})
        if name in owners:
            raise naming.taken(name, owners[name])
        endpoint = endpoint.but(name=name)
        _require_names(endpoint, owners)
        return keeper.view(await keeper.settle(tx, None, endpoint))


@public.get("/endpoints")
async def list_endpoints(
    caller: Viewer, db: Db, keeper: Keeping, limit: Limit = 100, cursor: Cursor = None
) -> Page[Endpoint]:
    rows = await store.page_of(db, caller.team, cursor, limit)
    return page(rows, limit, lambda row: keeper.view(store.read(row)))


@public.get("/endpoints/{endpoint_id}")
async def get_endpoint(
    endpoint_id: str,
    caller: Viewer,
    db: Db,
    keeper: Keeping,
    replicas: OwnReplicas,
    chassis: Annotated[Chassis, provided(Chassis)],
    after: Annotated[int, Query(description="Hold the answer until `version` is past this.")] = 0,
    wait: Annotated[float, Query(ge=0, le=60, description="For at most this many seconds.")] = 30,
) -> Endpoint:
    """By its id, a unique prefix of that, or its name."""
    found = await store.resolve(db, caller.team, endpoint_id)
    deadline = time.monotonic() + wait
    with replicas.watch(found) as changed:
        while True:
            endpoint = _present(await store.get(db, found))
            left = deadline - time.monotonic()
            if endpoint.version > after or left <= 0 or chassis.stopping.is_set():
                return keeper.view(endpoint)
            await changed.wait(left)


@public.patch("/endpoints/{endpoint_id}")
async def update_endpoint(
    endpoint_id: str,
    edit: EndpointEdit,
    caller: Member,
    db: Db,
    peers: OtherServices,
    keeper: Keeping,
    parent: TraceParent,
) -> Endpoint:
    """The URL stays. The present replicas serve until those of a new revision do."""
    for _ in range(_TRIES):
        seen = await _get(db, caller, endpoint_id)
        if wanted := await editing.next_revision(peers, caller, edit, seen.present):
            await editing.require_author(peers, caller, seen, wanted.recipe)
            await editing.require_runnable(peers, editing.edited(seen, edit, wanted))
        async with db.transaction() as tx:
            await registry.claim(tx, peers, caller.team, wanted.model_ids if wanted else ())
            owners = await store.lock_names(tx, caller.team) if wanted else {}
            before = _present(await store.lock(tx, seen.id))
            if wanted and not revisions.alike(before.present, seen.present):
                continue  # The edit was laid over a revision that has since been replaced.
            endpoint = editing.edited(before, edit, wanted)
            _require_names(endpoint, owners)
            asked_in = _pipelines_span(caller, parent)
            return keeper.view(await keeper.settle(tx, before, endpoint, asked_in=asked_in))
    raise Unavailable("the endpoint is being updated by others just now", "Try again shortly.")


@public.get("/endpoints/{endpoint_id}/revisions")
async def list_revisions(endpoint_id: str, caller: Viewer, db: Db) -> Page[Revision]:
    """The present one first, and then back through the last ten that it had."""
    endpoint = await _get(db, caller, endpoint_id)
    return Page(items=[status.revision_view(each) for each in reversed(endpoint.revisions)])


@public.post("/endpoints/{endpoint_id}/rollback")
async def roll_back_endpoint(
    endpoint_id: str,
    caller: Member,
    db: Db,
    peers: OtherServices,
    keeper: Keeping,
    choice: RollbackChoice | None = None,
) -> Endpoint:
    """An update to an earlier revision. If that follows an alias, it stays until the alias next moves."""
    choice, seen = choice or RollbackChoice(), await _get(db, caller, endpoint_id)
    if seen.rollback_request == choice.id:
        return keeper.view(seen)
    target, targets = revisions.earlier(seen, choice.revision), {}
    for reference in target.followed:
        with suppress(NotFound):
            targets[reference] = (await registry.find(peers, caller, reference)).id
    async with db.transaction() as tx:
        try:
            await registry.claim(tx, peers, caller.team, target.model_ids)
        except NotFound as gone:
            raise Conflict(
                f"revision {target.number} ({target.title}) cannot be served again: {gone.problem.message}",
                "Name another revision, or update the endpoint with a model that exists.",
            ) from None
        owners = await store.lock_names(tx, caller.team)
        before = _present(await store.lock(tx, seen.id))
        if before.rollback_request == choice.id:
            return keeper.view(before)
        if before.present.number != seen.present.number:
            raise Conflict(
                f"the endpoint has just moved to revision {before.present.number}", "Look at it again."
            )
        endpoint = before.but(targets=before.targets | targets, rollback_request=choice.id)
        endpoint = revisions.go_back(endpoint, target.number, caller.name, now())
        _require_names(endpoint, owners)
        return keeper.view(await keeper.settle(tx, before, endpoint))


@public.delete("/endpoints/{endpoint_id}", status_code=204)
async def delete_endpoint(
    endpoint_id: str,
    caller: Member,
    db: Db,
    keeper: Keeping,
    drain: Annotated[bool, Query(description="Let its replicas finish the requests that they have.")] = True,
) -> None:
    """It takes no more requests, and its replicas are stopped. Their tasks and consoles stay."""
    async with db.transaction() as tx:
        await keeper.delete(tx, await locked(tx, caller, endpoint_id), drain=drain)


async def _get(db: Queries, caller: Caller, given: str) -> StoredEndpoint:
    return _present(await store.get(db, await store.resolve(db, caller.team, given)))


async def locked(tx: Transaction, caller: Caller, given: str) -> StoredEndpoint:
    return _present(await store.lock(tx, await store.resolve(tx, caller.team, given)))


def _present(endpoint: StoredEndpoint | None) -> StoredEndpoint:
    if endpoint is None:
        raise NotFound("the endpoint has been deleted")
    return endpoint


def _require_names(endpoint: StoredEndpoint, owners: dict[str, str]) -> None:
    naming.require_free(endpoint.name, endpoint.present.adapter_names, owners)
    replica_task.require_room_for_model(endpoint)


def _pipelines_span(caller: Caller, callers_span: str | None) -> str | None:
    return callers_span if caller.kind == "run" else None
