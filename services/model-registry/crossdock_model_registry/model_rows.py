"""SQL for models."""

from typing import Annotated

from pydantic import BaseModel, Field

from crossdock_chassis import paging
from crossdock_chassis.database import Queries
from crossdock_chassis.problems import NotFound
from crossdock_proto.base import Name, Page, Tags
from crossdock_proto.lineage import Origin
from crossdock_proto.models import Model, ModelDetails, ModelState, NewModel, manifest_digest

IdPrefix = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{1,32}$")]

_STATE = """summary || jsonb_build_object(
    'aliases', ARRAY(SELECT alias FROM aliases WHERE model_id = models.id ORDER BY alias))"""


class ModelFilter(BaseModel):
    name: Name | None = None
    version: int | None = Field(None, ge=1, lt=2**31)
    search: Name | None = Field(None, description="Part of the name, in any letter case.")
    project: Name | None = None
    tag: Tags = Field([], description="Has every one of these.")
    without_tag: Tags = Field([], description="Has none of these.")
    task: IdPrefix | None = Field(None, description="The id of the task that made it, or a prefix.")
    parent: IdPrefix | None = None
    published: bool | None = None
    limit: int = Field(100, ge=1, le=500)
    cursor: paging.Cursor = None


_CONDITIONS = {
    "name": "name = {0}",
    "version": "version = {0}",
    "search": "strpos(lower(name), lower({0})) > 0",
    "project": "project = {0}",
    "tag": "summary -> 'tags' ?& {0}",
    "without_tag": "NOT summary -> 'tags' ?| {0}",
    "task": "task_id >= lower({0}) AND task_id < lower({0}) || 'g'",
    "parent": "parent >= lower({0}) AND parent < lower({0}) || 'g'",
    "published": "(summary -> 'published')::boolean = {0}",
    "cursor": "position < {0}",
}


def summary_of(model: Model) -> ModelState:
    return ModelState.model_validate({name: getattr(model, name) for name in ModelState.model_fields})


def _details_of(model: Model) -> ModelDetails:
    return ModelDetails.model_validate({name: getattr(model, name) for name in ModelDetails.model_fields})


def _stored_summary(model: Model) -> ModelState:
    return summary_of(model).model_copy(update={"aliases": []})


async def lock(db: Queries, model_id: str) -> None:
    """Until the transaction ends. The model need not exist yet."""
    await db.execute("SELECT pg_advisory_xact_lock(hashtext('model'), hashtext($1))", model_id)


async def locked(db: Queries, team: str, model_id: str) -> ModelState:
    """The team's model, which cannot be deleted before the transaction ends."""
    await lock(db, model_id)
    record = await db.fetchval(f"SELECT {_STATE} FROM models WHERE team = $1 AND id = $2", team, model_id)
    if record is None:
        raise NotFound(f"the model {model_id[:8]} has been deleted")
    return ModelState.read(record)


async def find(db: Queries, model_id: str) -> Model | None:
    record = await db.fetchval(
        f"""SELECT {_STATE} || details || jsonb_build_object('files', (
               SELECT jsonb_agg(jsonb_build_object('path', path, 'digest', digest, 'size', size) ORDER BY path)
               FROM model_files WHERE model_id = $1))
           FROM models WHERE id = $1""",
        model_id,
    )
    return None if record is None else Model.read(record)


async def same_import(db: Queries, team: str, new: NewModel, parent: str | None) -> Model | None:
    """Other imports under the name wait until the transaction ends."""
    await db.execute("SELECT pg_advisory_xact_lock(hashtext('import'), hashtext($1))", f"{team}/{new.name}")
    wanted = {
        "digest": manifest_digest(new.files),
        "layout": new.layout,
        "output_uri": new.output_uri,
        "source": new.source.model_dump(include={"uri", "commit"}) if new.source else None,
        **({"parent": parent} if parent else {}),
    }
    query = (
        "SELECT id FROM models WHERE team = $1 AND name = $2 AND summary @> $3 ORDER BY version DESC LIMIT 1"
    )
    found = await db.fetchval(query, team, new.name, wanted)
    return await find(db, found) if found else None


async def next_version(db: Queries, team: str, name: str) -> int:
    version: int = await db.fetchval(
        """INSERT INTO model_names VALUES ($1, $2, 1)
           ON CONFLICT (team, name) DO UPDATE SET last_version = model_names.last_version + 1
           RETURNING last_version""",
        team,
        name,
    )
    return version


async def add(db: Queries, model: Model, origin: Origin | None) -> None:
    query = "INSERT INTO models (summary, details, origin) VALUES ($1, $2, $3)"
    await db.execute(query, _stored_summary(model), _details_of(model), origin)
    rows = [(model.id, file.path, file.digest, file.size) for file in model.files]
    await db.executemany("INSERT INTO model_files VALUES ($1, $2, $3, $4)", rows)


async def save(db: Queries, model: Model) -> None:
    """Merged into the row, so that fields which a later release wrote are kept."""
    query = "UPDATE models SET summary = summary || $2, details = details || $3 WHERE id = $1"
    await db.execute(query, model.id, _stored_summary(model), _details_of(model))


async def page(db: Queries, team: str, wanted: ModelFilter) -> Page[ModelState]:
    given = {name: value for name in _CONDITIONS if (value := getattr(wanted, name)) not in (None, [])}
    conditions = "".join(f" AND {_CONDITIONS[name].format(f'${n}')}" for n, name in enumerate(given, 3))
    query = f"""SELECT position, {_STATE} AS summary FROM models WHERE team = $1{conditions}
                ORDER BY position DESC LIMIT $2"""
    rows = await db.fetch(query, team, wanted.limit + 1, *given.values())
    return paging.page(rows, wanted.limit, lambda row: ModelState.read(row["summary"]))


async def delete(db: Queries, model_id: str, by: str) -> None:
    """Its rows in `model_files` go with it."""
    await db.execute(
        """WITH gone AS (DELETE FROM models WHERE id = $1 RETURNING *)
           INSERT INTO deleted_models (id, team, name, version, summary, origin, deleted_by)
           SELECT id, team, name, version, summary, origin, $2 FROM gone""",
        *(model_id, by),
    )


async def deleted_from(db: Queries, model_id: str) -> str | None:
    """The team that had the model, if it was deleted."""
    team: str | None = await db.fetchval("SELECT team FROM deleted_models WHERE id = $1", model_id)
    return team
