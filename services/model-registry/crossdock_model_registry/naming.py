"""Finds the model that a user names."""

import re

from crossdock_chassis import paging
from crossdock_chassis.database import Queries
from crossdock_chassis.problems import NotFound, suggestion
from crossdock_proto.aliases import Reference

_GONE = "SELECT id, name, version, deleted_by, deleted_at FROM deleted_models WHERE team = $1"


class Deleted(NotFound):
    def __init__(self, message: str, model_id: str) -> None:
        super().__init__(message)
        self.model_id = model_id


async def resolve(db: Queries, team: str, given: str) -> str:
    """The id of the team's model with this id, this start of an id, or this `NAME@LABEL`."""
    if reference := Reference.parse(given):
        return await _by_reference(db, team, reference)
    try:
        return await paging.resolve_id(db, "models", "model", team, given)
    except NotFound:
        if re.fullmatch("[0-9a-f]{8,32}", start := given.lower()):
            await _say_if_deleted(db, "id >= $2 AND id < $2 || 'g'", team, start)
        if await db.fetchval("SELECT 1 FROM models WHERE team = $1 AND name = $2 LIMIT 1", team, given):
            raise NotFound(
                f'"{given}" is a name, and does not say which version',
                f"Give {given}@latest, a version such as {given}@v1, an alias or an id.",
            ) from None
        raise


async def _by_reference(db: Queries, team: str, reference: Reference) -> str:
    name, label = reference
    if reference.is_alias:
        query = "SELECT model_id FROM aliases WHERE team = $1 AND name = $2 AND alias = $3"
        found = await db.fetchval(query, team, name, label)
    else:
        query = """SELECT id FROM models WHERE team = $1 AND name = $2 AND ($3::numeric IS NULL OR version = $3)
                   ORDER BY version DESC LIMIT 1"""
        found = await db.fetchval(query, team, name, reference.version)
    if found:
        return str(found)
    if reference.version is not None:
        await _say_if_deleted(db, "name = $2 AND version = $3::numeric", team, name, reference.version)
    raise await _absent(db, team, reference)


async def _say_if_deleted(db: Queries, condition: str, *values: object) -> None:
    if gone := await db.fetchrow(f"{_GONE} AND {condition} LIMIT 1", *values):
        raise Deleted(
            f"the model {gone['name']}@v{gone['version']} was deleted by {gone['deleted_by']} "
            f"on {gone['deleted_at']:%Y-%m-%d}",
            gone["id"],
        )


async def _absent(db: Queries, team: str, reference: Reference) -> NotFound:
    name, label = reference
    newest = await db.fetchval("SELECT max(version) FROM models WHERE team = $1 AND name = $2", team, name)
    if newest is None:
        return NotFound(
            f'team "{team}" has no model named "{name}"', "`crossdock model list` shows the names."
        )
    if not reference.is_alias:
        return NotFound(f'"{name}" has no version {reference.version}', f"Its newest is v{newest}.")
    rows = await db.fetch("SELECT alias FROM aliases WHERE team = $1 AND name = $2", team, name)
    return NotFound(
        f'"{name}" has no alias "{label}"{suggestion(label, (row["alias"] for row in rows))}',
        "`crossdock model alias list` shows the aliases.",
    )
