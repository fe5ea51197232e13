"""Wires what operators see of a service that is on the bus: its lags, and its answer to `crossdock status`."""

import os
import socket
from contextlib import suppress
from typing import TYPE_CHECKING

from nats.aio.msg import Msg

from crossdock._version import __version__
from crossdock_chassis.database import DATABASE_DOWN
from crossdock_chassis.lag import Lags
from crossdock_chassis.metrics import within
from crossdock_chassis.vitals import DATABASE_PATIENCE, NO_BUS, NO_DATABASE
from crossdock_proto.base import now
from crossdock_proto.status import ROLL_CALL, Presence, ServiceReplica, position_subject, presence_subject

if TYPE_CHECKING:
    from crossdock_chassis.service import Chassis


class Attendance:
    def __init__(self, chassis: "Chassis", lags: Lags | None) -> None:
        self._chassis = chassis
        self._lags = lags
        self._started_at = now()

    async def presence(self) -> Presence:
        problem, messaging = await self._chassis.vitals.problem(), None
        problem = problem or (None if self._chassis.vitals.reaches_bus() else NO_BUS)
        if self._lags and problem != NO_DATABASE:
            with suppress(*DATABASE_DOWN):
                messaging = await within(DATABASE_PATIENCE, self._lags.read())
        replica = ServiceReplica(
            name=f"{socket.gethostname()}/{os.getpid()}",
            version=__version__,
            started_at=self._started_at,
            leader=self._chassis.vitals.leading(),
            problem=problem,
        )
        return Presence(replica=replica, messaging=messaging)

    async def answer(self, roll_call: Msg) -> None:
        if roll_call.data.isalnum():
            subject = presence_subject(self._chassis.name, roll_call.data.decode())
            await self._chassis.bus.client.publish(
                subject, (await self.presence()).model_dump_json().encode()
            )


def wire(chassis: "Chassis", *, has_database: bool, consumes: bool) -> None:
    lags = Lags(chassis.database, chassis.bus) if has_database else None
    if lags:
        chassis.bus.listen(position_subject(chassis.name, "*"), lags.hear_consumer, shared=True)
        chassis.metrics.of_service(lags.collect)
        if consumes:
            chassis.lead(lags.tell_sources)
    attendance = Attendance(chassis, lags)
    chassis.provide(attendance)
    chassis.bus.listen(ROLL_CALL, attendance.answer)
