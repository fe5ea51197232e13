"""HTTP in: from replicas, through the gateway."""

from typing import Annotated

from fastapi import APIRouter

from crossdock_chassis.database import Transaction
from crossdock_chassis.dependencies import Caller, Db, Member, provided
from crossdock_chassis.problems import Conflict, Forbidden, NotFound
from crossdock_proto.engines import ReplicaReport, ReplicaTls
from crossdock_proto.routes import API
from crossdock_serving_manager import addresses, changes, store
from crossdock_serving_manager.encrypting import Encrypting
from crossdock_serving_manager.records import StoredEndpoint
from crossdock_serving_manager.routes import Keeping, locked

public = APIRouter(prefix=API, tags=["endpoints"])

_Encrypting = Annotated[Encrypting, provided(Encrypting)]


@public.post("/endpoints/{endpoint_id}/replicas/{task_id}/tls")
async def issue_replica_tls(
    endpoint_id: str, task_id: str, caller: Member, db: Db, encrypting: _Encrypting
) -> ReplicaTls:
    """Only the replica's own task may."""
    async with db.transaction() as tx:
        await _own(tx, caller, endpoint_id, task_id)
    return encrypting.issue(task_id)


@public.put("/endpoints/{endpoint_id}/replicas/{task_id}", status_code=204)
async def report_replica(
    endpoint_id: str,
    task_id: str,
    report: ReplicaReport,
    caller: Member,
    db: Db,
    keeper: Keeping,
    encrypting: _Encrypting,
) -> None:
    """Only the replica's own task may."""
    async with db.transaction() as tx:
        endpoint, attempt_id = await _own(tx, caller, endpoint_id, task_id)
        encrypting.check(report)
        if report.address:
            addresses.require_replica_port(report.address)
        free = report.address is None or await store.claim_address(tx, endpoint.id, report.address)
        heard = report if free else addresses.kept_waiting(report)
        await keeper.settle(tx, endpoint, changes.replica_reported(endpoint, task_id, attempt_id, heard))
    if not free:
        raise Conflict(f"another endpoint's replica listens at {report.address}")


async def _own(tx: Transaction, caller: Caller, endpoint_id: str, task_id: str) -> tuple[StoredEndpoint, str]:
    """The endpoint, locked, and the caller's attempt."""
    endpoint = await locked(tx, caller, endpoint_id)
    if caller.attempt_id is None or caller.task_id != task_id:
        raise Forbidden("this needs the token of the replica's own task")
    if endpoint.replica(task_id) is None:
        raise NotFound(
            f'this task is not a replica of the endpoint "{endpoint.name}"',
            "Add replicas with `crossdock endpoint update --replicas N`.",
        )
    return endpoint, caller.attempt_id
