"""How an installation is doing."""

from datetime import datetime

from pydantic import Field

from crossdock_proto.base import Contract
from crossdock_proto.setup import ClusterView

ROLL_CALL = "crossdock.v1.roll-call"
"""The gateway sends a word of its choice here, and each replica answers on `presence_subject` with that word."""


def presence_subject(service: str, word: str) -> str:
    return f"crossdock.v1.present.{service}.{word}"


def position_subject(source: str, consumer: str) -> str:
    return f"crossdock.v1.position.{source}.{consumer}"


class ServiceReplica(Contract):
    name: str
    """Its host and process id."""
    version: str
    started_at: datetime
    leader: bool
    problem: str | None
    """Why it is not ready, or that it is cut off from NATS."""


class Lag(Contract):
    messages: int
    seconds: float
    """The age of the oldest of them."""


class Messaging(Contract):
    """From a service's database, so it holds whatever NATS has lost."""

    outbox: Lag
    """What it has committed and not yet published."""
    consumers: dict[str, Lag]
    """What each other service has yet to apply of its messages."""
    dead_letters: int


class Presence(Contract):
    replica: ServiceReplica
    messaging: Messaging | None


class ServiceStatus(Contract):
    name: str
    replicas: list[ServiceReplica] = Field(default_factory=list)
    """Those that answered."""
    problem: str | None = None
    """Why no replica answered, or none is ready."""
    messaging: Messaging | None = None
    """Null if the service has no database, or it cannot be read."""


class Status(Contract):
    problems: list[str]
    """Empty if all is well."""
    services: list[ServiceStatus]
    """But for the launchers, which show as their clusters."""
    clusters: list[ClusterView] | None
    """Null if the scheduler cannot tell."""
