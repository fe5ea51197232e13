"""HTTP in: the status."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter

from crossdock_chassis.dependencies import Operator, provided
from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import Refusal, Unavailable
from crossdock_chassis.service import Chassis
from crossdock_chassis.watching import Attendance
from crossdock_gateway.status import judging, roll_call
from crossdock_proto.base import Page
from crossdock_proto.routes import API, API_SERVICES
from crossdock_proto.setup import ClusterView
from crossdock_proto.status import Presence, ServiceStatus, Status

PATH = f"{API}/status"
router = APIRouter(tags=["operations"])

_SCHEDULER_PATIENCE = 4
_Clusters = Page[ClusterView]


@router.get(PATH)
async def get_status(
    caller: Operator,
    chassis: Annotated[Chassis, provided(Chassis)],
    own: Annotated[Attendance, provided(Attendance)],
) -> Status:
    """Each service, cluster and lag. It also answers while Postgres, NATS or any other service is down."""
    peers = chassis.peers
    expected = {
        chassis.name,
        *(name for name in (*API_SERVICES, "inference-router", "clearml-bridge") if _is_known(peers, name)),
    }
    answers, clusters = await asyncio.gather(
        roll_call.call(chassis.bus, expected), _clusters(peers, caller.bearer)
    )
    answers[chassis.name] = answers[chassis.name] or [await own.presence()]
    services = await asyncio.gather(
        *(_service(peers, name, answers[name]) for name in sorted(expected | answers.keys()))
    )
    return Status(problems=judging.problems(services, clusters), services=services, clusters=clusters)


def _is_known(peers: Peers, service: str) -> bool:
    with suppress(Unavailable):
        return bool(peers.url(service))
    return False


async def _service(peers: Peers, name: str, answers: list[Presence]) -> ServiceStatus:
    if not answers:
        return ServiceStatus(name=name, problem=await roll_call.why_silent(peers, name))
    replicas = sorted((each.replica for each in answers), key=lambda replica: replica.started_at)
    return ServiceStatus(
        name=name,
        replicas=replicas,
        problem=replicas[0].problem if all(each.problem for each in replicas) else None,
        messaging=next((each.messaging for each in answers if each.messaging), None),
    )


async def _clusters(peers: Peers, bearer: str) -> list[ClusterView] | None:
    with suppress(Refusal, TimeoutError):
        async with asyncio.timeout(_SCHEDULER_PATIENCE):
            return (await peers.get("scheduler", f"{API}/clusters", _Clusters, bearer=bearer)).items
    return None
