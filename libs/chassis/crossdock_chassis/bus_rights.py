"""What each NATS user may publish and hear. NATS refuses the rest.

NATS checks a message's subject, but not its reply subject, nor the subject that a consumer delivers to. So no
user may publish to an inbox, and `Bus` checks where it replies to and what it is delivered.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crossdock_proto import events
from crossdock_proto.keys import KEY_REVOKED, SPENDING_SUBJECT
from crossdock_proto.messages import (
    SERVICE_INBOX,
    STREAM,
    STREAM_WANTED,
    resend_subject,
    resent_subject,
    source_subjects,
)
from crossdock_proto.requests import REPLY_PREFIX, REQUEST_SUBJECTS
from crossdock_proto.sessions import session_subject
from crossdock_proto.status import ROLL_CALL, position_subject, presence_subject

STREAM_KEEPER = "gateway"
"""Whoever may make a stream can have it record or republish any subject, so only one service may. It is the
gateway, which already hears every event and request, and signs for every user."""
OPERATOR = "operator"
PUBLIC = "public"


@dataclass(frozen=True)
class Rights:
    outbox: bool = True
    """It has a database, and publishes from it under its own name."""
    consumes: tuple[str, ...] = ()
    """The sources that it has a durable consumer of."""
    says: tuple[str, ...] = ()
    hears: tuple[str, ...] = ()


_SESSIONS = session_subject("*", ">")

SERVICES = {
    "gateway": Rights(
        says=(_SESSIONS, f"{REPLY_PREFIX}.>", ROLL_CALL),
        hears=(_SESSIONS, REQUEST_SUBJECTS, "crossdock.v1.from.*.event.>", presence_subject("*", "*")),
    ),
    "scheduler": Rights(
        consumes=("serving-manager", "pipeline-controller", "model-registry", "metrics-ingest"),
    ),
    "metrics-ingest": Rights(consumes=("scheduler",)),
    "model-registry": Rights(consumes=("scheduler",)),
    "serving-manager": Rights(consumes=("scheduler", "model-registry")),
    "pipeline-controller": Rights(consumes=("scheduler", "serving-manager", "metrics-ingest")),
    "webhook-dispatcher": Rights(
        consumes=("scheduler", "model-registry", "serving-manager", "pipeline-controller", "gateway")
    ),
    "inference-router": Rights(
        outbox=False,
        says=(SPENDING_SUBJECT,),
        hears=(
            SPENDING_SUBJECT,
            KEY_REVOKED.subject("serving-manager", "*"),
            events.TOKEN_REVOKED.subject("gateway", "*"),
            events.MEMBER_REMOVED.subject("gateway", "*"),
            events.ATTEMPT_ENDED.subject("scheduler", "*"),
        ),
    ),
}
"""Launchers have no user: they reach only the gateway."""
_EVERY_SERVICE = Rights(says=(presence_subject("{service}", "*"),), hears=(ROLL_CALL,))
"""`{service}` stands for its name."""


def inbox_of(service: str) -> str:
    return f"{SERVICE_INBOX}.{service}"


def durable_name(service: str, source: str) -> str:
    return f"{service}--{source}"


def users(password_of: Callable[[str], str]) -> list[dict[str, Any]]:
    """As NATS's configuration writes them, for the services, `OPERATOR` and `PUBLIC`."""
    allowed = {service: _allowed(service) for service in SERVICES}
    allowed[PUBLIC] = [REQUEST_SUBJECTS], [f"{REPLY_PREFIX}.>"]
    allowed[OPERATOR] = [">"], [">"]
    return [
        {
            "user": user,
            "password": password_of(user),
            "permissions": {"publish": {"allow": says}, "subscribe": {"allow": hears}},
        }
        for user, (says, hears) in allowed.items()
    ]


def _allowed(service: str) -> tuple[list[str], list[str]]:
    rights = SERVICES[service]
    says = [*rights.says, *(each.format(service=service) for each in _EVERY_SERVICE.says)]
    hears = [*rights.hears, *(each.format(service=service) for each in _EVERY_SERVICE.hears)]
    if rights.outbox:
        says += [source_subjects(service), resent_subject(service, "*", "*")]
        hears += [resend_subject(service), f"{inbox_of(service)}.>", position_subject(service, "*")]
        if service == STREAM_KEEPER:
            says += [f"$JS.API.STREAM.INFO.{STREAM}", f"$JS.API.STREAM.CREATE.{STREAM}"]
            hears += [STREAM_WANTED]
        else:  # Not STREAM.INFO, which can list every subject, and so every team.
            says += ["$JS.API.STREAM.NAMES", STREAM_WANTED]
    for source in rights.consumes:
        consumer = f"{STREAM}.{durable_name(service, source)}"
        says += [
            # NATS holds the consumer's name and filter to those in this subject.
            f"$JS.API.CONSUMER.CREATE.{consumer}.{source_subjects(source)}",
            f"$JS.API.CONSUMER.INFO.{consumer}",
            f"$JS.ACK.{consumer}.>",
            resend_subject(source),
            position_subject(source, service),
        ]
        hears += [resent_subject(source, service, "*")]
    return says, hears
