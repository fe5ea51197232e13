"""HTTP in: models."""

from typing import Annotated

from fastapi import APIRouter, Query

from crossdock_chassis.database import Queries, Transaction
from crossdock_chassis.dependencies import AttemptStandings, Caller, Db, Member, OtherServices, Viewer
from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import NotFound
from crossdock_model_registry import file_rows, holds, model_rows, records
from crossdock_model_registry.file_routes import KnownStores
from crossdock_model_registry.model_rows import ModelFilter
from crossdock_proto.base import Page, now
from crossdock_proto.events import TaskState
from crossdock_proto.messages import MessageType
from crossdock_proto.models import (
    MODEL_REGISTERED,
    MODEL_UPDATED,
    Lineage,
    Model,
    ModelEdit,
    ModelState,
    NewModel,
)
from crossdock_proto.routes import API

router = APIRouter(prefix=f"{API}/models", tags=["models"])
ROUTERS = (router,)


@router.post("", status_code=201)
async def register_model(
    new: NewModel,
    caller: Member,
    db: Db,
    stores: KnownStores,
    peers: OtherServices,
    standings: AttemptStandings,
) -> Model:
    """Make a model of files that are stored. Repeating the request returns the same model."""
    place = stores.place_for(caller.team, new.output_uri)
    new = await _with_task(new, caller, peers)
    # Asked before the transaction, so that a slow scheduler holds no connection or lock here.
    standing = await standings.require_live(caller.attempt_id, max_age=0) if caller.attempt_id else None
    maker = standing if standing and standing.task_id == new.task_id else None
    async with db.transaction() as tx:
        await model_rows.lock(tx, new.id)
        if existing := await model_rows.find(tx, new.id):
            records.require_same(existing, new, caller.team)
            return existing
        if new.parent:
            await model_rows.resolve(tx, caller.team, new.parent)
        await holds.add(tx, caller.team, place, [file.digest for file in new.files], holds.LASTING)
        records.require_stored(new.files, await file_rows.stored_sizes(tx, caller.team, place, new.files))
        version, at = await model_rows.next_version(tx, caller.team, new.name), now()
        span = records.upload_span(new, maker, at) if maker else None
        model = records.registered(new, caller, version, maker.number if maker else None, span, at)
        await model_rows.add(tx, model)
        if span:
            tx.trace(span)
        _announce(tx, MODEL_REGISTERED, model)
    return model


@router.get("")
async def list_models(wanted: Annotated[ModelFilter, Query()], caller: Viewer, db: Db) -> Page[ModelState]:
    """The team's models, newest first."""
    return await model_rows.page(db, caller.team, wanted)


@router.get("/{model_id}")
async def get_model(model_id: str, caller: Viewer, db: Db) -> Model:
    """A unique prefix of the id will do."""
    return await _model(db, await model_rows.resolve(db, caller.team, model_id))


@router.patch("/{model_id}")
async def edit_model(model_id: str, edit: ModelEdit, caller: Member, db: Db) -> Model:
    async with db.transaction() as tx:
        model_id = await model_rows.resolve(tx, caller.team, model_id)
        await model_rows.lock(tx, model_id)
        before = await _model(tx, model_id)
        model = records.edited(before, edit, now())
        if model is not before:
            await model_rows.save(tx, model)
            _announce(tx, MODEL_UPDATED, model)
    return model


@router.get("/{model_id}/lineage")
async def get_model_lineage(model_id: str, caller: Viewer, db: Db) -> Lineage:
    """What the model was made from. To see what was made from it, list models by `parent`."""
    return Lineage(models=await model_rows.lineage(db, await model_rows.resolve(db, caller.team, model_id)))


async def _with_task(new: NewModel, caller: Caller, peers: Peers) -> NewModel:
    """Asking as the caller shows that the task is of the caller's team."""
    task_id = new.task_id or caller.task_id
    if task_id is None:
        return new
    task = await peers.get("scheduler", f"{API}/tasks/{task_id}/state", TaskState, bearer=caller.bearer)
    return new.model_copy(update={"task_id": task.id, "project": new.project or task.project})


async def _model(db: Queries, model_id: str) -> Model:
    if model := await model_rows.find(db, model_id):
        return model
    raise NotFound(f"there is no model {model_id}")


def _announce(tx: Transaction, event: MessageType[ModelState], model: Model) -> None:
    summary = model_rows.summary_of(model)
    tx.emit(event, summary, subject=model.id, team=model.team, traceparent=model.traceparent)
