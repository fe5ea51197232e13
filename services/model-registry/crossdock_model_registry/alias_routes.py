"""HTTP in: aliases."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from crossdock_chassis.database import Transaction
from crossdock_chassis.dependencies import AttemptStandings, Caller, Db, Member, Viewer
from crossdock_chassis.paging import Cursor, Limit
from crossdock_chassis.problems import Conflict, Invalid, NotFound
from crossdock_model_registry import alias_rows, model_rows, naming
from crossdock_proto.aliases import ALIAS_MOVED, ALIAS_REMOVED, AliasMove, AliasTarget, Reference
from crossdock_proto.base import Id, Name, Page, new_id, now
from crossdock_proto.models import ModelState
from crossdock_proto.routes import API

MOST_ALIASES = 100
"""Of one name."""

router = APIRouter(prefix=f"{API}/aliases", tags=["models"])


async def _alias(alias: str) -> Reference:
    if (reference := Reference.parse(alias)) is None:
        raise Invalid(
            f'"{alias[:80]}" is not NAME@ALIAS, such as chat@champion',
            "An alias is up to 63 letters, digits, hyphens and underscores.",
        )
    if not reference.is_alias:
        raise Invalid(f'"{reference.label}" names a version, and cannot be an alias', "Choose a word.")
    return reference


Alias = Annotated[Reference, Depends(_alias)]


@router.get("")
async def list_aliases(
    caller: Viewer, db: Db, name: Name | None = None, limit: Limit = 100, cursor: Cursor = None
) -> Page[AliasMove]:
    """The team's aliases, newest first, each as its last move."""
    return await alias_rows.page(db, caller.team, name, cursor, limit)


@router.get("/{alias:path}/history")
async def get_alias_history(
    caller: Viewer, alias: Alias, db: Db, limit: Limit = 100, cursor: Cursor = None
) -> Page[AliasMove]:
    """Newest first. It outlives the alias and its models."""
    history = await alias_rows.history(db, caller.team, alias, cursor, limit)
    if not history.items and cursor is None:
        raise _never(caller, alias)
    return history


@router.put("/{alias:path}")
async def move_alias(
    caller: Member, alias: Alias, target: AliasTarget, db: Db, standings: AttemptStandings
) -> AliasMove:
    """Point `NAME@ALIAS` at a version of that name. If it points there already, its last move is returned."""
    if caller.attempt_id:
        await standings.require_live(caller.attempt_id, max_age=0)
    async with db.transaction() as tx:
        await alias_rows.lock(tx, caller.team, alias.name)
        if repeated := await _repeated(tx, caller, alias, target.id):
            return repeated
        model = await model_rows.locked(
            tx, caller.team, await naming.resolve(tx, caller.team, target.model_id)
        )
        if model.name != alias.name:
            raise Invalid(
                f'{alias} can point only at a version of "{alias.name}", and this is {model.title}',
                f"Use the alias {model.name}@{alias.label}.",
            )
        last = await alias_rows.last_move(tx, caller.team, alias)
        await _require_expected(tx, caller, alias, last, target.expected)
        if last and last.model_id == model.id:
            return last
        if (
            not (last and last.model_id)
            and await alias_rows.count(tx, caller.team, alias.name) >= MOST_ALIASES
        ):
            raise Conflict(f"a name can have {MOST_ALIASES} aliases", "Remove some, or use tags.")
        return await _record(tx, caller, alias, target.id, last, model, model.project)


@router.delete("/{alias:path}", status_code=204)
async def remove_alias(
    caller: Member,
    alias: Alias,
    db: Db,
    standings: AttemptStandings,
    expected: Annotated[str | None, Query(description="Only if it points at this model.")] = None,
    id: Annotated[Id | None, Query(description="Of this removal, so that a repeat is harmless.")] = None,
) -> None:
    """Its model and its history stay."""
    if caller.attempt_id:
        await standings.require_live(caller.attempt_id, max_age=0)
    async with db.transaction() as tx:
        await alias_rows.lock(tx, caller.team, alias.name)
        if id and await _repeated(tx, caller, alias, id):
            return
        if (last := await alias_rows.last_move(tx, caller.team, alias)) is None:
            raise _never(caller, alias)
        if last.model_id is None:
            raise NotFound(f"{alias} has been removed already, by {last.user}")
        await _require_expected(tx, caller, alias, last, expected)
        await _record(tx, caller, alias, id or new_id(), last, None, last.project)


def _never(caller: Caller, alias: Reference) -> NotFound:
    return NotFound(
        f'team "{caller.team}" has no alias {alias}', "`crossdock model alias list` shows the aliases."
    )


async def _repeated(tx: Transaction, caller: Caller, alias: Reference, move_id: str) -> AliasMove | None:
    earlier = await alias_rows.find_move(tx, caller.team, move_id)
    if earlier and (earlier.name, earlier.alias) != alias:
        raise Conflict(f"the id {move_id} belongs to another alias", "Choose a random one, or leave it out.")
    return earlier


async def _require_expected(
    tx: Transaction, caller: Caller, alias: Reference, last: AliasMove | None, expected: str | None
) -> None:
    if expected is None:
        return
    wanted = None if expected == "none" else await naming.resolve(tx, caller.team, expected)
    if wanted != (last.model_id if last else None):
        state = f"points at v{last.version}, by {last.user}" if last and last.model_id else "does not exist"
        raise Conflict(
            f"{alias} is not as expected: it {state}",
            "Nothing was changed. `crossdock model alias history` shows its moves.",
        )


async def _record(
    tx: Transaction,
    caller: Caller,
    alias: Reference,
    move_id: str,
    last: AliasMove | None,
    to: ModelState | None,
    project: str,
) -> AliasMove:
    move = AliasMove(
        id=move_id,
        team=caller.team,
        project=project,
        name=alias.name,
        alias=alias.label,
        revision=last.revision + 1 if last else 1,
        model_id=to.id if to else None,
        version=to.version if to else None,
        previous_model_id=last.model_id if last else None,
        previous_version=last.version if last else None,
        user=caller.name,
        by_task=caller.task_id,
        moved_at=now(),
    )
    await alias_rows.apply(tx, move)
    kind, traceparent = (ALIAS_MOVED, to.traceparent) if to else (ALIAS_REMOVED, None)
    tx.emit(kind, move, subject=str(alias), team=caller.team, traceparent=traceparent)
    return move
