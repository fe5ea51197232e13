"""All that a launcher does: it fetches its list of work, hears that the list has changed, and reports."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from crossdock_chassis.database import DATABASE_DOWN
from crossdock_chassis.dependencies import Anyone, Db, provided
from crossdock_chassis.problems import Forbidden
from crossdock_chassis.service import Chassis
from crossdock_proto.attempts import ClusterReport
from crossdock_proto.base import Name, Slug
from crossdock_proto.identity import LAUNCHERS, Identity
from crossdock_proto.launching import NEWS_PULSE, Assignment, ClusterWork, Work
from crossdock_proto.routes import API
from crossdock_proto.setup import Cluster, Setup
from crossdock_scheduler import running
from crossdock_scheduler.reports import Reports
from crossdock_scheduler.routes.setup import Setups
from crossdock_scheduler.store import attempts, leases, setups
from crossdock_scheduler.store.journeys import stage_traceparent

router = APIRouter(prefix=API, tags=["launchers"])

_NEWS = {
    "description": "Each `data` is `attempts` (fetch with `urgent`), or any other word (fetch the whole list).",
    "content": {"text/event-stream": {"schema": {"type": "string"}}},
}

Kind = Literal["host", "slurm", "kubernetes"]


def _served_by(caller: Identity, kind: str, setup: Setup) -> dict[str, Cluster]:
    of_kind = {name: cluster for name, cluster in setup.clusters.items() if cluster.kind == kind}
    if caller.kind == "service" and caller.name == LAUNCHERS[kind]:
        return {name: cluster for name, cluster in of_kind.items() if not cluster.external}
    if caller.kind != "launcher":
        raise Forbidden("this needs a launcher's token", "Make one with `crossdock cluster join NAME`.")
    if caller.name not in of_kind or not of_kind[caller.name].external:
        raise Forbidden(f'the set-up has no {kind} cluster "{caller.name}" with `external: true`')
    return {caller.name: of_kind[caller.name]}


@router.get("/launchers/work", response_model_exclude_unset=True)
async def get_work(
    kind: Kind,
    caller: Anyone,
    db: Db,
    setup: Setups,
    chassis: Annotated[Chassis, provided(Chassis)],
    urgent: Annotated[
        bool, Query(description="Only those that have no job yet, or should have none.")
    ] = False,
    launcher: Annotated[
        Name | None,
        Query(description="The caller's name for itself. It then gets only clusters that no other serves."),
    ] = None,
) -> Work:
    """Every attempt that holds room on the caller's clusters, with its token."""
    clusters = _served_by(caller, kind, await setup.current(db))
    if launcher and clusters:
        held = await leases.take(db, list(clusters), launcher)
        clusters = {name: cluster for name, cluster in clusters.items() if name in held}
    work = {
        name: ClusterWork(name=name, cluster=cluster, assignments=[]) for name, cluster in clusters.items()
    }
    for row in await attempts.holding_room(db, list(clusters), urgent):
        token = running.token(chassis.keys, row["attempt_id"], row["task_id"], row["team"], row["user"])
        placement = attempts.Placement.read(row["placement"])
        parent = row["traceparent"] and stage_traceparent(row["traceparent"], row["attempt_id"], "cluster")
        given = {**row, **dict(placement), "token": token, "traceparent": parent}
        work[row["cluster"]].assignments.append(Assignment.read(given))
    return Work(installation=await setups.installation(db), clusters=list(work.values()))


@router.get("/launchers/news", response_class=StreamingResponse, responses={200: _NEWS})
async def stream_news(
    kind: Kind, caller: Anyone, db: Db, setup: Setups, chassis: Annotated[Chassis, provided(Chassis)]
) -> StreamingResponse:
    """Server-sent events that say when the caller's list has changed. The first says `all`; there is no cursor."""
    _served_by(caller, kind, await setup.current(db))
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    news = _news(chassis, caller, kind, setup)
    return StreamingResponse(news, media_type="text/event-stream", headers=headers)


async def _news(chassis: Chassis, caller: Identity, kind: Kind, setup: Setups) -> AsyncIterator[str]:
    """It ends if a new set-up takes the caller's cluster away, and the caller learns why when it asks again."""
    watch = chassis.replicas.watch
    with suppress(Forbidden, *DATABASE_DOWN), watch(setups.SETUP_KEY) as applied:
        while not chassis.stopping.is_set():
            clusters = _served_by(caller, kind, await setup.current(chassis.database))
            with watch(setups.SETUP_KEY, *map(attempts.work_key, clusters)) as changed:
                yield "data: all\n\n"
                while not await applied.wait(0):
                    yield "data: attempts\n\n" if await changed.wait(NEWS_PULSE) else ":\n\n"


@router.post("/clusters/{name}/reports", status_code=204)
async def report_cluster(
    name: Slug,
    body: ClusterReport,
    caller: Anyone,
    db: Db,
    setup: Setups,
    reports: Annotated[Reports, provided(Reports)],
) -> None:
    """What the cluster's own launcher sees. A word on another cluster's attempt is passed over."""
    current = await setup.current(db)
    cluster = current.clusters.get(name)
    is_launcher = caller.kind == "service" or (caller.kind, caller.name) == ("launcher", name)
    if not (is_launcher and cluster and name in _served_by(caller, cluster.kind, current)):
        raise Forbidden(f'only the launcher of cluster "{name}" may report on it')
    await reports.receive(name, body)
