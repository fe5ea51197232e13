"""What each NATS user may publish and hear. NATS refuses the rest.

Permissions alone would not do. NATS does not check a reply subject or a consumer's deliver subject, so whoever
gets an answer from JetStream can have it sent to JetStream's own API, and so purge or delete the stream. A service
therefore reaches JetStream as a second user, in an account that holds nothing but its own few subjects, and has
its consumers made for it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from crossdock_proto import events
from crossdock_proto.keys import KEY_REVOKED, SPENDING_SUBJECT
from crossdock_proto.messages import (
    SERVICE_INBOX,
    STREAM,
    STREAM_WANTED,
    consumer_wanted,
    delivery_subject,
    resend_subject,
    resent_subject,
    source_subjects,
)
from crossdock_proto.requests import REPLY_PREFIX, REQUEST_SUBJECTS
from crossdock_proto.sessions import session_subject
from crossdock_proto.status import ROLL_CALL, position_subject, presence_subject

ACCOUNT = "CROSSDOCK"
"""It has the stream, and every plain message."""
STREAM_KEEPER = "gateway"
"""It makes the stream and the consumers, and so has the stream in its power. It gains little by that, since it
already hears every event and request, and signs for every user."""
FENCED_API = "crossdock.v1.jetstream"
"""JetStream's API, as a service's own account has it. There NATS itself answers under `$JS.API`."""
OPERATOR = "operator"
PUBLIC = "public"
SENDER = "sender-"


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
    "clearml-bridge": Rights(),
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


def fenced_user(service: str) -> str | None:
    """Its user for JetStream, if it needs one. The password is the service's."""
    needs_one = service in SERVICES and SERVICES[service].outbox and service != STREAM_KEEPER
    return f"{service}.jetstream" if needs_one else None


def accounts(password_of: Callable[[str], str], senders: Sequence[str] = ()) -> dict[str, Any]:
    """As NATS's configuration writes them. A sender is like `PUBLIC`, with an inbox that no other can hear."""
    allowed = {service: _plain(service) for service in SERVICES}
    allowed[PUBLIC] = [REQUEST_SUBJECTS], [f"{REPLY_PREFIX}.>"]
    for name in senders:
        inbox = f"{REPLY_PREFIX}_{name}.>"
        allowed[SENDER + name] = [REQUEST_SUBJECTS], [inbox]
        allowed[STREAM_KEEPER][0].append(inbox)
    allowed[OPERATOR] = [">"], [">"]
    users = [_user(name, password_of(name), *subjects) for name, subjects in allowed.items()]
    exports: list[dict[str, Any]] = []
    result = {ACCOUNT: {"jetstream": "enabled", "users": users, "exports": exports}}
    for service in SERVICES:
        if user := fenced_user(service):
            calls, deliveries = _fenced(service)
            imports: list[dict[str, Any]] = [
                {"service": {"account": ACCOUNT, "subject": subject}, "to": there}
                for subject, there in calls.items()
            ]
            imports += [{"stream": {"account": ACCOUNT, "subject": subject}} for subject in deliveries]
            hears = [*deliveries, f"{inbox_of(service)}.>"]
            result[service] = {
                "users": [_user(user, password_of(service), list(calls.values()), hears)],
                "imports": imports,
            }
            exports += [{"service": subject, "accounts": [service]} for subject in calls]
            exports += [{"stream": subject, "accounts": [service]} for subject in deliveries]
    return result


def _user(name: str, password: str, says: list[str], hears: list[str]) -> dict[str, Any]:
    permissions = {"publish": {"allow": says}, "subscribe": {"allow": hears}}
    return {"user": name, "password": password, "permissions": permissions}


def _plain(service: str) -> tuple[list[str], list[str]]:
    rights = SERVICES[service]
    says = [*rights.says, *(each.format(service=service) for each in _EVERY_SERVICE.says)]
    hears = [*rights.hears, *(each.format(service=service) for each in _EVERY_SERVICE.hears)]
    if rights.outbox:
        says += [resent_subject(service, "*", "*"), STREAM_WANTED]
        hears += [resend_subject(service), position_subject(service, "*")]
    for source in rights.consumes:
        says += [resend_subject(source), position_subject(source, service), consumer_wanted(service, source)]
        hears += [resent_subject(source, service, "*")]
    if service == STREAM_KEEPER:
        says += [source_subjects(service), "$JS.API.STREAM.NAMES", f"$JS.API.STREAM.CREATE.{STREAM}"]
        says += [f"$JS.API.CONSUMER.CREATE.{STREAM}.>"]
        hears += [STREAM_WANTED, consumer_wanted("*", "*"), f"{inbox_of(service)}.>"]
    return says, hears


def _fenced(service: str) -> tuple[dict[str, str], list[str]]:
    """The subjects that it may send to, each with its name in the service's account, and those that it hears."""
    sources = SERVICES[service].consumes
    consumers = [f"{STREAM}.{durable_name(service, source)}" for source in sources]
    # Not STREAM.INFO, which can list every subject, and so every team.
    asks = ["STREAM.NAMES", *(f"CONSUMER.INFO.{each}" for each in consumers)]
    same = [source_subjects(service), *(f"$JS.ACK.{each}.>" for each in consumers)]
    calls = {each: each for each in same} | {f"$JS.API.{each}": f"{FENCED_API}.{each}" for each in asks}
    return calls, [delivery_subject(service, source) for source in sources]
