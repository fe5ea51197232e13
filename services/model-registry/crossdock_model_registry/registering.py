"""The transaction that registers a model."""

from crossdock_chassis.database import Transaction
from crossdock_chassis.problems import Conflict
from crossdock_model_registry import adapters, file_rows, holds, lineage, model_rows, naming, records
from crossdock_proto.attempts import Standing
from crossdock_proto.base import now
from crossdock_proto.identity import Identity
from crossdock_proto.models import MODEL_REGISTERED, Model, NewModel
from crossdock_proto.tasks import Task


async def register(
    tx: Transaction,
    new: NewModel,
    by: Identity,
    *,
    place: str,
    task: Task | None,
    maker: Standing | None,
    adapter_config: adapters.Config | None,
) -> Model:
    """`maker` is the attempt of `task` that asks, if one does."""
    if repeated := await _repeated(tx, new, by.team):
        return repeated
    parent = await naming.resolve(tx, by.team, new.parent) if new.parent else None
    await holds.add(tx, by.team, place, [file.digest for file in new.files], holds.LASTING)
    records.require_stored(new.files, await file_rows.stored_sizes(tx, by.team, place, new.files))
    if new.source and (earlier := await model_rows.same_import(tx, by.team, new, parent)):
        return earlier
    origin = await lineage.origin_of(tx, task) if task else None
    inputs, adapter = origin.input_models if origin else [], None
    if adapter_config is not None:
        adapter = await adapters.describe(tx, by.team, adapter_config, parent, inputs)
    new = new.model_copy(update={"parent": parent or records.likely_parent(adapter, inputs)})
    version, at = await model_rows.next_version(tx, by.team, new.name), now()
    span = records.upload_span(new, maker, at) if maker else None
    model = records.registered(new, by, version, maker.number if maker else None, adapter, span, at)
    await model_rows.add(tx, model, origin)
    if span:
        tx.trace(span)
    summary = model_rows.summary_of(model)
    tx.emit(MODEL_REGISTERED, summary, subject=model.id, team=model.team, traceparent=model.traceparent)
    return model


async def _repeated(tx: Transaction, new: NewModel, team: str) -> Model | None:
    await model_rows.lock(tx, new.id)
    if existing := await model_rows.find(tx, new.id):
        records.require_same(existing, new, team)
    elif await model_rows.deleted_from(tx, new.id):
        raise Conflict(
            f"the id {new.id} belonged to a model that was deleted", "Register this under a new id."
        )
    return existing
