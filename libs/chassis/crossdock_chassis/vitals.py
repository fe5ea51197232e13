"""What every service shows of itself: whether it is ready, and the chassis's own metrics."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from prometheus_client.core import Metric

from crossdock._version import __version__
from crossdock_chassis.database import DATABASE_DOWN
from crossdock_chassis.metrics import gauge, gauges, within

if TYPE_CHECKING:
    from crossdock_chassis.service import Chassis

DATABASE_PATIENCE = 2
NO_DATABASE = "cannot reach Postgres"
NO_BUS = "cannot reach NATS"


class Vitals:
    def __init__(self, chassis: "Chassis", *, has_database: bool, needs_bus: bool) -> None:
        self.started = False
        self._chassis = chassis
        self._has_database = has_database
        self._needs_bus = needs_bus

    def leading(self) -> bool:
        return self.started and self._has_database and self._chassis.replicas.leading

    async def problem(self) -> str | None:
        """Why it is not ready."""
        return self._problem(await self.reaches_database())

    async def collect(self) -> Iterable[Metric]:
        database = await self.reaches_database()
        reached = {"nats": self.reaches_bus()} if self._chassis.on_bus else {}
        reached |= {"postgres": database} if self._has_database else {}
        found = [
            gauges("build_info", "1, with the replica's version.", ["version"], {__version__: 1}),
            gauge("ready", "Whether /readyz says that the replica is ready.", not self._problem(database)),
            gauges("connected", "Whether the replica reaches Postgres or NATS.", ["to"], reached),
        ]
        if self._has_database:
            found.append(gauge("leader", "Whether this replica leads its service.", self.leading()))
        return found

    def _problem(self, reaches_database: bool) -> str | None:
        if self._chassis.leaving.begun:
            return "stopping"
        if not self.started:
            return "starting"
        if self._has_database and not reaches_database:
            return NO_DATABASE
        # Only the first connection: in an outage of NATS, every replica would leave its load balancer at once.
        return NO_BUS if self._needs_bus and not self._chassis.bus.connected.is_set() else None

    def reaches_bus(self) -> bool:
        return self._chassis.bus.connected.is_set() and self._chassis.bus.client.is_connected

    async def reaches_database(self) -> bool:
        if not hasattr(self._chassis, "database"):
            return False
        try:
            return bool(await within(DATABASE_PATIENCE, self._chassis.database.fetchval("SELECT true")))
        except DATABASE_DOWN:
            return False
