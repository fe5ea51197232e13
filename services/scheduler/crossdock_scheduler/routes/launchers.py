"""Each launcher's list of work."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query

from crossdock_chassis.dependencies import Anyone, Db, provided
from crossdock_chassis.problems import Forbidden, Unavailable
from crossdock_chassis.service import Chassis
from crossdock_proto.base import Name
from crossdock_proto.identity import Identity
from crossdock_proto.launching import Assignment, ClusterWork, Work
from crossdock_proto.routes import API
from crossdock_proto.setup import Cluster, Setup
from crossdock_scheduler import running
from crossdock_scheduler.routes.setup import Setups
from crossdock_scheduler.store import attempts, leases, setups

router = APIRouter(prefix=API, tags=["launchers"])

_LAUNCHERS = {"host": "host-launcher", "slurm": "slurm-submitter", "kubernetes": "k8s-renderer"}


def _served_by(caller: Identity, kind: str, setup: Setup) -> dict[str, Cluster]:
    of_kind = {name: cluster for name, cluster in setup.clusters.items() if cluster.kind == kind}
    if caller.kind == "service" and caller.name == _LAUNCHERS[kind]:
        return {name: cluster for name, cluster in of_kind.items() if not cluster.external}
    if caller.kind != "launcher":
        raise Forbidden(
            "this needs a launcher's token", "Make one with `crossdock token create --cluster NAME`."
        )
    if caller.name not in of_kind or not of_kind[caller.name].external:
        raise Forbidden(f'the set-up has no {kind} cluster "{caller.name}" with `external: true`')
    return {caller.name: of_kind[caller.name]}


@router.get("/launchers/work", response_model_exclude_unset=True)
async def get_work(
    kind: Literal["host", "slurm", "kubernetes"],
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
    if not chassis.bus.connected.is_set():  # The launcher's first report would be lost.
        raise Unavailable("the scheduler has yet to reach NATS")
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
        work[row["cluster"]].assignments.append(Assignment.read({**row, **dict(placement), "token": token}))
    return Work(installation=await setups.installation(db), clusters=list(work.values()))
