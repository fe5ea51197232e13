"""Reads a request that came over NATS as the HTTP call that it stands for. Pure."""

import codecs
import re
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from crossdock_chassis.dependencies import missing_token
from crossdock_chassis.problems import Invalid, NotFound, TooLarge
from crossdock_proto.base import Traceparent
from crossdock_proto.requests import (
    KEY_RULE,
    MAX_REQUEST_BYTES,
    REPLY_PREFIX,
    REQUEST_TYPES,
    IdempotencyKey,
    RequestType,
)
from crossdock_proto.routes import API

# Printable ASCII with no wildcard, and short enough for a line of the NATS protocol.
_INBOX = re.compile(rf"{REPLY_PREFIX}(?:(?![*>])[!-~]){{0,250}}")
_SUBJECTS = [
    (re.compile(re.sub(r"\\{(\w+)\\}", r"(?P<\1>[0-9A-Za-z]{1,64})", re.escape(kind.subject))), kind)
    for kind in REQUEST_TYPES
]
_KEY: TypeAdapter[str] = TypeAdapter(IdempotencyKey)
_TRACEPARENT: TypeAdapter[str] = TypeAdapter(Traceparent)


class Post(NamedTuple):
    path: str
    headers: dict[str, str]
    body: bytes


def is_inbox(subject: str) -> bool:
    return _INBOX.fullmatch(subject) is not None


def read(subject: str, headers: Mapping[str, str], data: bytes) -> Post:
    """Checks what the scheduler cannot. No refusal quotes the request, which holds a token."""
    kind, parameters = _kind_of(subject)
    return Post(API + kind.path.format_map(parameters), _headers(headers), _body(kind, data))


def _kind_of(subject: str) -> tuple[RequestType, dict[str, str]]:
    for pattern, kind in _SUBJECTS:
        if found := pattern.fullmatch(subject):
            return kind, found.groupdict()
    known = " or ".join(kind.subject for kind in REQUEST_TYPES)
    raise NotFound("no request has this subject", f"Send it to {known}.")


def _headers(sent: Mapping[str, str]) -> dict[str, str]:
    given = {name.lower(): value for name, value in sent.items()}
    authorization, key = given.get("authorization"), given.get("idempotency-key")
    if not authorization:
        raise missing_token()
    if key is None:
        raise Invalid(
            "the request has no Idempotency-Key header",
            "Send one that is new for each task and the same for each repeat.",
        )
    if not _fits(_KEY, key):
        raise Invalid(f"the Idempotency-Key is not {KEY_RULE}")
    kept = {"authorization": authorization, "idempotency-key": key, "content-type": "application/json"}
    if _fits(_TRACEPARENT, traceparent := given.get("traceparent", "")):
        kept["traceparent"] = traceparent
    return kept


def _body(kind: RequestType, data: bytes) -> bytes:
    if len(data) > MAX_REQUEST_BYTES:
        raise TooLarge(
            f"the request is larger than {MAX_REQUEST_BYTES // 1024} KiB",
            "Send it over HTTP, which takes more.",
        )
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        body = from_json(data, allow_inf_nan=False)
    except ValueError as error:
        raise Invalid(f"the body cannot be read as JSON in UTF-8: {error}") from None
    if not isinstance(body, dict):
        raise Invalid("the body is not a JSON object")
    if kind.body.model_fields["enqueue"].is_required() and body.get("enqueue") is None:
        raise Invalid("the request names no queue", 'Add "enqueue": {"queue": NAME}.')
    return data


def _fits(rule: TypeAdapter[str], value: str) -> bool:
    try:
        rule.validate_python(value)
    except ValidationError:
        return False
    return True
