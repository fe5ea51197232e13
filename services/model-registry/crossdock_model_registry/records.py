"""The rules for making and changing the records of models and checkpoints."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from crossdock_chassis.problems import Conflict, Invalid
from crossdock_proto.attempts import Standing
from crossdock_proto.checkpoints import CheckpointState, NewCheckpoint
from crossdock_proto.identity import Identity
from crossdock_proto.models import Adapter, Model, ModelEdit, ModelFile, NewModel, manifest_digest
from crossdock_proto.traces import Span

_MOST_TAGS = 100


def require_stored(files: Sequence[ModelFile], stored_sizes: Mapping[str, int]) -> None:
    if absent := [file.path for file in files if stored_sizes.get(file.digest) != file.size]:
        more = f" and {len(absent) - 3} more" if len(absent) > 3 else ""
        raise Conflict(
            f"the store does not hold {', '.join(absent[:3])}{more}",
            "Upload the files first, to the same output_uri.",
        )


def require_same(existing: Model, new: NewModel, team: str) -> None:
    if (existing.team, existing.name, existing.digest) != (team, new.name, manifest_digest(new.files)):
        raise Conflict(
            f"the id {new.id} belongs to another model",
            "A model never changes: register this under a new id.",
        )


def upload_span(new: NewModel, standing: Standing, at: datetime) -> Span:
    return Span.begin(
        "upload",
        parent=standing.traceparent,
        service="model-registry",
        team=standing.team,
        at=at - timedelta(seconds=new.upload_seconds),
        task_id=standing.task_id,
        model_id=new.id,
        model=new.name,
        bytes=str(sum(file.size for file in new.files)),
    ).ended(at)


def likely_parent(adapter: Adapter | None, inputs: Sequence[str]) -> str | None:
    """For a model that states none."""
    if adapter:
        return adapter.base_id
    return inputs[0] if len(inputs) == 1 else None


def registered(
    new: NewModel,
    by: Identity,
    version: int,
    attempt: int | None,
    adapter: Adapter | None,
    span: Span | None,
    at: datetime,
) -> Model:
    stated = {name: value for name, value in new if name in Model.model_fields}
    return Model.model_validate(
        stated
        | {
            "team": by.team,
            "user": by.name,
            "project": new.project or "Default",
            "version": version,
            "revision": 1,
            "tags": list(dict.fromkeys(new.tags)),
            "attempt": attempt,
            "adapter": adapter,
            "digest": manifest_digest(new.files),
            "size": sum(file.size for file in new.files),
            "file_count": len(new.files),
            "traceparent": span and span.traceparent,
            "created_at": at,
            "updated_at": at,
        }
    )


def saved(new: NewCheckpoint, by: Standing, at: datetime) -> CheckpointState:
    files, volume = new.files or [], new.on_volume
    return CheckpointState(
        id=new.id,
        team=by.team,
        project=by.project,
        task_id=by.task_id,
        attempt=by.number,
        step=new.step,
        size=volume.size if volume else sum(file.size for file in files),
        file_count=volume.file_count if volume else len(files),
        seconds=new.seconds,
        output_uri=new.output_uri,
        folder=volume.folder if volume else None,
        created_at=at,
    )


def edited(model: Model, edit: ModelEdit, at: datetime) -> Model:
    """The same object if the edit changes nothing."""
    changes = {name: value for name, value in edit if value is not None and name in Model.model_fields}
    tags = dict.fromkeys([*changes.get("tags", model.tags), *edit.add_tags])
    changes["tags"] = [tag for tag in tags if tag not in edit.remove_tags]
    if len(changes["tags"]) > _MOST_TAGS:
        raise Invalid(f"a model can have {_MOST_TAGS} tags at most", "Remove some first.")
    if all(getattr(model, name) == value for name, value in changes.items()):
        return model
    return model.model_copy(update=changes | {"revision": model.revision + 1, "updated_at": at})
