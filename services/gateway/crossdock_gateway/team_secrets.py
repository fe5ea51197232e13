"""Team secrets. A value goes in from a member, and comes out only to a live attempt that names it."""

from typing import Annotated

from fastapi import APIRouter, Query

from crossdock_chassis.database import Database
from crossdock_chassis.dependencies import AttemptStandings, Db, Member, Peer, Runner, Viewer, provided
from crossdock_chassis.problems import Invalid, NotFound, suggestion
from crossdock_gateway.vault import Vault
from crossdock_proto.base import Page, VariableName
from crossdock_proto.identity import Secret, SecretValue, SecretValues
from crossdock_proto.routes import API, INTERNAL

router = APIRouter(tags=["secrets"])

TheVault = Annotated[Vault, provided(Vault)]


async def _sealed(db: Database, team: str, names: list[str]) -> dict[str, bytes]:
    stored = {
        row["name"]: row["sealed"] for row in await db.fetch("SELECT * FROM secrets WHERE team = $1", team)
    }
    for name in names:
        if name not in stored:
            raise Invalid(
                f'team "{team}" has no secret "{name}"{suggestion(name, stored)}',
                f"Store it with `crossdock secret set {name}`.",
            )
    return {name: stored[name] for name in names}


@router.get(f"{API}/secrets")
async def list_secrets(caller: Viewer, db: Db) -> Page[Secret]:
    rows = await db.fetch("SELECT * FROM secrets WHERE team = $1 ORDER BY name", caller.team)
    return Page(items=[Secret.read(dict(row)) for row in rows])


@router.put(f"{API}/secrets/{{name}}")
async def set_secret(
    name: VariableName, body: SecretValue, caller: Member, db: Db, vault: TheVault
) -> Secret:
    [row] = await db.fetch(
        """INSERT INTO secrets VALUES ($1, $2, $3, $4) ON CONFLICT (team, name)
        DO UPDATE SET sealed = $3, updated_by = $4, updated_at = now() RETURNING *""",
        caller.team,
        name,
        vault.seal(caller.team, name, body.value),
        caller.name,
    )
    return Secret.read(dict(row))


@router.delete(f"{API}/secrets/{{name}}", status_code=204)
async def delete_secret(name: VariableName, caller: Member, db: Db) -> None:
    if not await db.fetchval(
        "DELETE FROM secrets WHERE team = $1 AND name = $2 RETURNING true", caller.team, name
    ):
        raise NotFound(f'team "{caller.team}" has no secret "{name}"')


@router.get(f"{API}/attempts/{{attempt_id}}/secrets")
async def get_attempt_secrets(
    attempt_id: str, _: Runner, db: Db, standings: AttemptStandings, vault: TheVault
) -> SecretValues:
    standing = await standings.require_live(attempt_id, max_age=0)
    sealed = await _sealed(db, standing.team, standing.secrets)
    return SecretValues(
        values={name: vault.open(standing.team, name, value) for name, value in sealed.items()}
    )


@router.get(f"{INTERNAL}/teams/{{team}}/secret-checks", status_code=204)
async def check_secrets(
    team: str, names: Annotated[str, Query(description="With commas between.")], _: Peer, db: Db
) -> None:
    await _sealed(db, team, names.split(","))
