"""The set-up file, and its queues and clusters as users see them."""

import asyncio
import hashlib
import time
from typing import Annotated

from fastapi import APIRouter, Query, Response

from crossdock_chassis.dependencies import Caller, Db, Operator, Peer, Viewer, provided
from crossdock_chassis.problems import Forbidden, Invalid, suggestion
from crossdock_proto.audit import DRY_RUN_HEADER
from crossdock_proto.base import Page
from crossdock_proto.engines import Engine
from crossdock_proto.resources import Resources
from crossdock_proto.routes import API, INTERNAL
from crossdock_proto.setup import (
    AppliedSetup,
    ClusterView,
    Queue,
    QueueRoom,
    QueueView,
    Setup,
    SetupFile,
    SetupResult,
    SetupText,
)
from crossdock_proto.single_sign_on import SignOnRules
from crossdock_proto.volumes import VolumeView
from crossdock_scheduler import setup_changes, setup_file
from crossdock_scheduler.policy.room import Survey
from crossdock_scheduler.store import asks, attempts, launchers, setups, tasks, usage
from crossdock_scheduler.store.backlog import Backlog
from crossdock_scheduler.store.snapshots import Snapshots

router = APIRouter(prefix=API, tags=["set-up"])
internal = APIRouter(prefix=INTERNAL)

Setups = Annotated[setups.Setups, provided(setups.Setups)]


def _granted(setup: Setup, team: str) -> dict[str, Queue]:
    return {name: setup.queues[name] for name in (setup.teams[team].queues if team in setup.teams else [])}


def clusters_in_view(setup: Setup, caller: Caller) -> list[str]:
    reached = {target.cluster for queue in _granted(setup, caller.team).values() for target in queue.targets}
    return [name for name in setup.clusters if caller.operator or name in reached]


@router.get("/setup")
async def get_setup(_: Operator, db: Db, setup: Setups) -> AppliedSetup:
    return await setup.applied(db)


@router.get("/setup/file")
async def get_setup_file(_: Operator, db: Db) -> SetupText:
    """The file in force, as it was written. Revision 0, from before any was applied, is empty."""
    return await setups.text(db)


@router.put("/setup")
async def apply_setup(
    body: SetupFile, caller: Operator, db: Db, setup: Setups, response: Response
) -> SetupResult:
    """Replace the whole set-up. A bad file changes nothing."""
    parsed, warnings = await asyncio.to_thread(setup_file.review, body.text, setup.local)
    after = setup_file.with_built_ins(parsed, setup.local)
    warnings += setup_changes.effects(after, await usage.queued(db), await usage.held(db))
    warnings += setup_changes.stranded(await setup.current(db), after, await asks.queued_with_volumes(db))
    async with db.transaction() as tx:
        await setups.lock_admission(tx)
        before = await setup.applied(tx)
        await setups.check_jobs(tx, before.setup, after)
        in_force = before if body.dry_run else await setup.apply(tx, body.text, parsed, caller.name)
    changes = await asyncio.to_thread(setup_changes.between, before.setup, after)
    if body.dry_run:
        response.headers[DRY_RUN_HEADER] = "true"
    return SetupResult(**dict(in_force), changes=changes, warnings=warnings)


@router.get("/queues")
async def list_queues(
    caller: Viewer,
    db: Db,
    setup: Setups,
    snapshots: Annotated[Snapshots, provided(Snapshots)],
    all_teams: Annotated[
        bool, Query(description="For an operator: every queue, with the tasks of all teams.")
    ] = False,
) -> Page[QueueView]:
    """Those granted to the caller's team, each with the room that the caller could take."""
    if all_teams and not caller.operator:
        raise Forbidden(
            f'your token is for team "{caller.team}", and only an operator sees other teams\' queues'
        )
    rules = await setup.rules(db)
    granted = _granted(rules.setup, caller.team)
    snapshot = await snapshots.take(db, rules.setup, Backlog(), ())

    def measure() -> dict[str, QueueRoom]:
        survey = Survey(rules, snapshot, time.time())
        return {name: survey.of_queue(caller.team, caller.name, name) for name in granted}

    rooms = await asyncio.to_thread(measure)
    counts = await tasks.counts_by_queue(db, None if all_teams else caller.team)
    views = [
        QueueView(
            id=hashlib.sha256(name.encode()).hexdigest()[:32],
            name=name,
            description=queue.description,
            resources=queue.resources,
            maximum=queue.maximum,
            time_limit=queue.time_limit,
            clusters=[target.cluster for target in queue.targets],
            queued=counts.get(name, (0, 0))[0],
            active=counts.get(name, (0, 0))[1],
            room=rooms.get(name),
            max_time_limit=queue.max_time_limit or queue.time_limit,
            preemptible=queue.preemptible,
            grace=queue.grace,
        )
        for name, queue in (rules.setup.queues if all_teams else granted).items()
    ]
    return Page(items=views)


@router.get("/clusters")
async def list_clusters(caller: Viewer, db: Db, setup: Setups) -> Page[ClusterView]:
    """Those behind the team's queues; for an operator, all."""
    current, used, heard = await setup.current(db), await attempts.use(db), await launchers.every(db)
    in_view = set(clusters_in_view(current, caller))
    views = [
        ClusterView(
            name=name,
            kind=cluster.kind,
            capacity=cluster.capacity,
            drained=cluster.drained,
            used=used.get(name, Resources()),
            seen_at=heard[name]["seen_at"] if name in heard else None,
            problem=heard[name]["problem"] if name in heard else None,
            silent=name not in heard or heard[name]["silent"],
            launcher_version=heard[name]["version"] if name in heard else None,
        )
        for name, cluster in current.clusters.items()
        if name in in_view
    ]
    return Page(items=views)


@router.get("/volumes")
async def list_volumes(caller: Viewer, db: Db, setup: Setups) -> Page[VolumeView]:
    """Those of the caller's team."""
    current = await setup.current(db)
    queues = _granted(current, caller.team)
    views = [
        VolumeView(
            name=name,
            **dict(volume),
            queues=[
                called
                for called, queue in queues.items()
                if any(target.cluster in volume.clusters for target in queue.targets)
            ],
        )
        for name, volume in (
            current.teams[caller.team].volumes if caller.team in current.teams else {}
        ).items()
    ]
    return Page(items=views)


@internal.get("/engines")
async def list_own_engines(_: Peer, db: Db, setup: Setups) -> Page[Engine]:
    """Those of the set-up file."""
    engines = (await setup.current(db)).engines
    return Page(items=[engine.model_copy(update={"name": name}) for name, engine in engines.items()])


@internal.get("/sign-on-rules", response_model=SignOnRules)
async def get_sign_on_rules(
    _: Peer, db: Db, setup: Setups, unless: int | None = None
) -> SignOnRules | Response:
    """No content if the revision is `unless`."""
    if (applied := await setup.applied(db)).revision == unless:
        return Response(status_code=204)
    mapped = {
        member.partition("/")[2]
        for cluster in applied.setup.clusters.values()
        if cluster.kind == "slurm" and cluster.run_as
        for member in cluster.run_as.users
    }
    return SignOnRules(
        revision=applied.revision, single_sign_on=applied.setup.single_sign_on, unix_users=sorted(mapped)
    )


@internal.get("/teams/{team}", status_code=204)
async def check_team(team: str, _: Peer, db: Db, setup: Setups) -> None:
    _require("team", team, list((await setup.current(db)).teams))


@internal.get("/clusters/{cluster}", status_code=204)
async def check_cluster(cluster: str, _: Peer, db: Db, setup: Setups) -> None:
    _require("cluster", cluster, list((await setup.current(db)).clusters))


def _require(noun: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise Invalid(
            f'{noun} "{name}" does not exist{suggestion(name, known)}',
            f"Add it under `{noun}s` in the set-up file, and run `crossdock apply -f FILE`.",
        )
