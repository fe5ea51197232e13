"""The envelope of everything on the bus: CloudEvents 1.0, as JSON."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from crossdock_proto.base import Contract

STREAM = "CROSSDOCK"
STREAM_SUBJECTS = ("crossdock.v1.from.>",)
"""One pattern, since NATS 2.9 wants a consumer's filter to lie within one."""
SERVICE_INBOX = "crossdock.v1.inbox"
"""Under it each service takes JetStream's replies. Senders of requests have the usual `_INBOX`."""
STREAM_WANTED = "crossdock.v1.stream-wanted"
"""A service has found that the stream is not there."""

Data = TypeVar("Data", bound=Contract)


class Message(Contract):
    specversion: Literal["1.0"] = "1.0"
    id: str
    source: str
    """`/crossdock/SERVICE`."""
    type: str
    subject: str
    """The id of the record that it is about."""
    time: datetime
    datacontenttype: Literal["application/json"] = "application/json"
    sequence: str = ""
    """Counts the source's messages from 1 with no gaps, padded to 20 digits so that it sorts as text."""
    team: str | None = None
    traceparent: str | None = None
    data: dict[str, Any]


class Backlog(Contract):
    """A source's answer to a request to resend."""

    messages: list[Message]
    latest: int


class DeadLetter(Contract):
    """A message that a service failed to apply, and passed over."""

    id: int
    message: Message
    error: str
    failed_at: datetime


@dataclass(frozen=True)
class MessageType(Generic[Data]):
    """An event (`task.completed`) or a command (`task.enqueue`), with the model of its data."""

    name: str
    data: type[Data]
    summary: str
    kind: Literal["event", "command"] = "event"
    operators_only: bool = False
    """An event that stays on JetStream, as every command does. Any other also reaches its team's feed and webhooks."""

    @property
    def for_teams(self) -> bool:
        return self.kind == "event" and not self.operators_only

    @property
    def type(self) -> str:
        return f"crossdock.{self.name}.v1"

    def subject(self, source: str, scope: str) -> str:
        """The NATS subject. `scope` is a cluster for an attempt's events, else a team, or `all`."""
        return f"crossdock.v1.from.{source}.{self.kind}.{self.name}.{scope}"


def source_subjects(source: str) -> str:
    return f"crossdock.v1.from.{source}.>"


def resend_subject(source: str) -> str:
    return f"crossdock.v1.resend.{source}"


def consumer_wanted(service: str, source: str) -> str:
    """A service has found that its consumer of the source is not there."""
    return f"crossdock.v1.consumer-wanted.{service}.{source}"


def delivery_subject(service: str, source: str) -> str:
    return f"crossdock.v1.delivery.{service}.{source}"


def resent_subject(source: str, consumer: str, nonce: str) -> str:
    """Where a source answers a request to resend."""
    return f"crossdock.v1.resent.{source}.{consumer}.{nonce}"
