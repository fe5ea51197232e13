"""Webhooks: a team's events, signed and posted to a URL of its own."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from crossdock_proto.base import Contract, Id, Name, Storable, new_id
from crossdock_proto.feed import MOST_FILTERS
from crossdock_proto.resources import parse_duration

PING_TYPE = "crossdock.webhook.pinged.v1"
"""Of the test event, which goes to one webhook and is neither on the bus nor in the feed."""

WebhookUrl = Annotated[str, StringConstraints(min_length=1, max_length=2048)]
WebhookLabel = Annotated[str, StringConstraints(max_length=256), Storable]
Filters = Annotated[list[Name], Field(max_length=MOST_FILTERS)]


def _within_a_week(seconds: float) -> float:
    if not 0 <= seconds <= 7 * 86400:
        raise ValueError("must be from 0 to 7 days")
    return seconds


Overlap = Annotated[
    float, AfterValidator(_within_a_week), BeforeValidator(parse_duration, json_schema_input_type=float | str)
]


class WebhookFormat(StrEnum):
    CLOUDEVENTS = "cloudevents"
    SLACK = "slack"


class NewWebhook(Contract):
    id: Id = Field(default_factory=new_id)
    url: WebhookUrl = Field(repr=False)
    """Kept as a secret: only its scheme, host and port are shown again."""
    label: WebhookLabel = ""
    types: Filters = Field(default_factory=list)
    """Such as `task.completed` or `task.*`. Empty: every type."""
    projects: Filters = Field(default_factory=list)
    """Each with the projects nested in it. Empty: every project."""
    format: WebhookFormat = WebhookFormat.CLOUDEVENTS


class WebhookEdit(Contract):
    """What is left out stays as it is."""

    url: WebhookUrl | None = Field(None, repr=False)
    label: WebhookLabel | None = None
    types: Filters | None = None
    projects: Filters | None = None
    format: WebhookFormat | None = None
    enabled: bool | None = None


class Webhook(Contract):
    id: Id
    team: str
    user: str
    """Who made it."""
    url: str
    """With `***` for all but its scheme, host and port."""
    label: str
    types: list[str]
    projects: list[str]
    format: WebhookFormat
    enabled: bool
    disabled_reason: str | None
    failing_since: datetime | None
    """Every try from then on has failed."""
    paused_until: datetime | None
    """Nothing is sent before this, as the receiver asked with Retry-After."""
    pending: int
    """How many deliveries wait."""
    old_secret_expires_at: datetime | None
    """Until then the secret from before the last rotation signs too."""
    created_at: datetime


class IssuedWebhook(Webhook):
    secret: str = Field(repr=False)
    """`whsec_...`, for checking signatures. Shown once."""


class SecretRotation(Contract):
    id: Id = Field(default_factory=new_id)
    overlap: Overlap = 86400
    """For how many seconds the old secret signs beside the new, up to 7 days. Accepts text such as `1h30m`."""


class NewPing(Contract):
    id: Id = Field(default_factory=new_id)


class DeliveryStatus(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


class DeliveryTry(Contract):
    started_at: datetime
    seconds: float
    status_code: int | None = None
    """Null if there was no answer."""
    error: str | None = None
    """Null if the receiver took the event."""
    answer: str = ""
    """The start of the body of a refusal."""


class DeliveryBody(Contract):
    text: str


class Delivery(Contract):
    """One event on its way to one webhook."""

    id: str
    """The event's, which is also the header `webhook-id`."""
    webhook_id: Id
    type: str
    subject: str
    status: DeliveryStatus
    try_count: int
    tries: list[DeliveryTry]
    """The last 20, oldest first."""
    next_try_at: datetime | None
    """Null once it has ended, and while it waits behind an earlier event about the same thing."""
    queued_at: datetime
