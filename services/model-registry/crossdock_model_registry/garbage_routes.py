"""HTTP in: garbage collection."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from crossdock_chassis.dependencies import Admin, Member, provided
from crossdock_chassis.problems import Invalid
from crossdock_model_registry.garbage import GarbageCollector
from crossdock_proto.garbage import Garbage
from crossdock_proto.resources import parse_duration
from crossdock_proto.routes import API

router = APIRouter(prefix=f"{API}/garbage", tags=["files"])

_LONGEST_GRACE = 365 * 86400


async def _grace(
    grace: Annotated[
        str | None, Query(max_length=64, description="Such as `2h`. Default: the registry's setting.")
    ] = None,
) -> float | None:
    if grace is None:
        return None
    try:
        seconds = float(grace if grace.isdecimal() else parse_duration(grace))
    except ValueError as error:
        raise Invalid(f"grace: {error}") from None
    if seconds > _LONGEST_GRACE:
        raise Invalid("the grace can be 365d at most")
    return seconds


Grace = Annotated[float | None, Depends(_grace)]
OwnCollector = Annotated[GarbageCollector, provided(GarbageCollector)]


@router.get("")
async def measure_garbage(caller: Member, grace: Grace, collector: OwnCollector) -> Garbage:
    """A dry run: what a collection would remove now."""
    return await collector.collect(caller.team, grace, dry_run=True)


@router.delete("")
async def collect_garbage(caller: Admin, grace: Grace, collector: OwnCollector) -> Garbage:
    """Remove the team's stored files that no model, dataset, checkpoint, task, pipeline or sweep refers to."""
    return await collector.collect(caller.team, grace, dry_run=False)
