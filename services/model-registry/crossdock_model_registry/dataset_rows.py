"""SQL for datasets and their uses."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field

from crossdock_chassis import paging
from crossdock_chassis.database import Queries
from crossdock_chassis.problems import Invalid, NotFound, suggestion
from crossdock_proto.base import Name, Page, Tags
from crossdock_proto.datasets import DatasetState, DatasetUse
from crossdock_proto.models import ModelFile

_NAMES_COMPARED = 2000


class DatasetFilter(BaseModel):
    name: Name | None = None
    search: Name | None = Field(None, description="Part of the name, in any letter case.")
    project: Name | None = None
    tag: Tags = Field([], description="Has every one of these.")
    task: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{1,32}$")] | None = Field(
        None, description="The id of the task that made it, or a prefix."
    )
    limit: paging.Limit = 100
    cursor: paging.Cursor = None


_CONDITIONS = {
    "name": "name = {0}",
    "search": "strpos(lower(name), lower({0})) > 0",
    "project": "summary ->> 'project' = {0}",
    "tag": "summary -> 'tags' ?& {0}",
    "task": "starts_with(summary ->> 'task_id', lower({0}))",
    "cursor": "position < {0}",
}


async def lock(db: Queries, team: str, name: str) -> None:
    """All the versions of a name, until the transaction ends."""
    await db.execute("SELECT pg_advisory_xact_lock(hashtext('dataset'), hashtext($1))", f"{team}/{name}")


async def find(db: Queries, dataset_id: str) -> DatasetState | None:
    """Of any team."""
    record = await db.fetchval("SELECT summary FROM datasets WHERE id = $1", dataset_id)
    return None if record is None else DatasetState.read(record)


async def by_id(db: Queries, team: str, prefix: str) -> DatasetState:
    if dataset := await find(db, await paging.resolve_id(db, "datasets", "dataset", team, prefix)):
        return dataset
    raise NotFound(f"the dataset {prefix} has just been deleted")


async def find_version(db: Queries, team: str, name: str, version: int | None = None) -> DatasetState | None:
    """With no `version`, the newest."""
    record = await db.fetchval(
        """SELECT summary FROM datasets WHERE team = $1 AND name = $2 AND ($3::int IS NULL OR version = $3)
           ORDER BY version DESC LIMIT 1""",
        *(team, name, version),
    )
    return None if record is None else DatasetState.read(record)


async def by_name(db: Queries, team: str, name: str, version: int | None) -> DatasetState:
    if dataset := await find_version(db, team, name, version):
        return dataset
    if newest := await find_version(db, team, name):
        raise NotFound(f'the dataset "{name}" has no version {version}', f"Its newest is v{newest.version}.")
    rows = await db.fetch(f"SELECT DISTINCT name FROM datasets WHERE team = $1 LIMIT {_NAMES_COMPARED}", team)
    raise NotFound(
        f'team "{team}" has no dataset "{name[:128]}"{suggestion(name[:128], (row[0] for row in rows))}',
        "`crossdock dataset list` shows the team's datasets.",
    )


async def resolve(db: Queries, team: str, reference: str) -> DatasetState:
    """`NAME@v3` or `NAME@3`; `NAME` or `NAME@latest` for the newest; or 8 or more characters of an id."""
    name, at, label = reference.partition("@")
    number = re.fullmatch("v?([0-9]{1,9})", label.lower())
    if at and not number and label.lower() != "latest":
        raise Invalid(
            f'"{label[:64]}" is not a version', f"Write it like {name[:128]}@v3 or {name[:128]}@latest."
        )
    if re.fullmatch("[0-9a-fA-F]{8,32}", reference) and not await find_version(db, team, name):
        return await by_id(db, team, reference)
    return await by_name(db, team, name, int(number[1]) if number else None)


async def next_version(db: Queries, team: str, name: str) -> int:
    version: int = await db.fetchval(
        """INSERT INTO dataset_names VALUES ($1, $2, 1)
           ON CONFLICT (team, name) DO UPDATE SET last_version = dataset_names.last_version + 1
           RETURNING last_version""",
        *(team, name),
    )
    return version


async def add(db: Queries, dataset: DatasetState, files: Sequence[ModelFile]) -> bool:
    """False if the id is taken. `files` are in order of path."""
    query = "INSERT INTO datasets (summary) VALUES ($1) ON CONFLICT (id) DO NOTHING RETURNING position"
    if position := await db.fetchval(query, dataset):
        await db.execute(
            """INSERT INTO dataset_files SELECT $1, number - 1, path, digest, size
               FROM unnest($2::text[], $3::text[], $4::bigint[])
               WITH ORDINALITY AS given (path, digest, size, number)""",
            position,
            *([getattr(file, column) for file in files] for column in ("path", "digest", "size")),
        )
    return bool(position)


async def set_tags(db: Queries, dataset_id: str, tags: Sequence[str]) -> None:
    await db.execute("UPDATE datasets SET summary = summary || $2 WHERE id = $1", dataset_id, {"tags": tags})


async def remove(db: Queries, dataset_id: str) -> bool:
    """False if it is gone already. Its bytes are left to garbage collection."""
    position = await db.fetchval("DELETE FROM datasets WHERE id = $1 RETURNING position", dataset_id)
    await db.execute("DELETE FROM dataset_files WHERE dataset = $1", position)
    return bool(position)


async def page(db: Queries, team: str, wanted: DatasetFilter) -> Page[DatasetState]:
    given = {name: value for name in _CONDITIONS if (value := getattr(wanted, name)) not in (None, [])}
    conditions = "".join(f" AND {_CONDITIONS[name].format(f'${n}')}" for n, name in enumerate(given, 3))
    rows = await db.fetch(
        f"SELECT position, summary FROM datasets WHERE team = $1{conditions} ORDER BY position DESC LIMIT $2",
        *(team, wanted.limit + 1, *given.values()),
    )
    return paging.page(rows, wanted.limit, lambda row: DatasetState.read(row["summary"]))


async def files(db: Queries, dataset: DatasetState, start: int, limit: int) -> Page[ModelFile]:
    end = min(start + limit, dataset.file_count)
    rows = await db.fetch(
        """SELECT path, digest, size FROM dataset_files
           WHERE dataset = (SELECT position FROM datasets WHERE id = $1) AND number >= $2 AND number < $3
           ORDER BY number""",
        *(dataset.id, min(start, end), end),
    )
    if len(rows) < end - start:
        raise NotFound(f"the dataset {dataset.name}@v{dataset.version} has just been deleted")
    return Page(
        items=[ModelFile.model_construct(**row) for row in rows],
        next_cursor=str(end) if end < dataset.file_count else None,
    )


async def add_use(db: Queries, task_id: str, dataset: DatasetState, as_newest: bool) -> None:
    await db.execute(
        """INSERT INTO dataset_uses (team, task_id, dataset_id, name, version, digest, as_newest)
           VALUES ($1, $2, $3, $4, $5, $6, $7)
           ON CONFLICT (team, task_id, dataset_id) DO UPDATE SET as_newest = dataset_uses.as_newest OR $7""",
        *(dataset.team, task_id, dataset.id, dataset.name, dataset.version, dataset.digest, as_newest),
    )


async def uses(
    db: Queries, team: str, of: str, record_id: str, limit: int, cursor: int | None
) -> Page[DatasetUse]:
    """`of` is the column `task_id` or `dataset_id`."""
    rows = await db.fetch(
        f"""SELECT *, as_newest AND version IS DISTINCT FROM (
                SELECT max(version) FROM datasets WHERE team = $1 AND name = dataset_uses.name) AS outdated
            FROM dataset_uses WHERE team = $1 AND {of} = $2 AND ($4::bigint IS NULL OR position < $4)
            ORDER BY position DESC LIMIT $3""",
        *(team, record_id, limit + 1, cursor),
    )
    return paging.page(rows, limit, lambda row: DatasetUse.read(dict(row)))


async def taken_by(db: Queries, dataset_id: str) -> list[str]:
    """The newest 100,000 tasks, which one request can name."""
    query = "SELECT task_id FROM dataset_uses WHERE dataset_id = $1 ORDER BY position DESC LIMIT 100000"
    return [row[0] for row in await db.fetch(query, dataset_id)]
