"""What the routes of both pipelines and sweeps ask for."""

from typing import Annotated

from fastapi import Depends, Query

from crossdock_chassis.dependencies import Member, provided
from crossdock_chassis.service import Chassis
from crossdock_pipeline_controller.owner import Owner, Owners


async def _acting(caller: Member, owners: Annotated[Owners, provided(Owners)]) -> Owner:
    return owners.acting_as(caller.team, caller.name)


Acting = Annotated[Owner, Depends(_acting)]
OwnChassis = Annotated[Chassis, provided(Chassis)]
After = Annotated[
    int,
    Query(
        ge=0,
        lt=2**31,
        description="Hold the answer until `version` is past this, and give only the steps or trials changed since.",
    ),
]
Wait = Annotated[float, Query(ge=0, le=60, description="For at most this many seconds.")]
