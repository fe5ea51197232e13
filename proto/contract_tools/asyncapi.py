"""The AsyncAPI 3.0 document: every event, command and request on NATS."""

import re
from collections.abc import Iterable
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from crossdock import __version__
from crossdock_proto.base import Contract, ErrorBody
from crossdock_proto.catalogue import message_types
from crossdock_proto.messages import STREAM, Message, MessageType
from crossdock_proto.requests import REPLY_PREFIX, REQUEST_TYPES, RequestHeaders, RequestType, TaskReceipt

Document = dict[str, Any]

KIND = "x-crossdock-kind"
"""On an operation: `event`, `command` or `request`."""
FOR_TEAMS = "x-crossdock-for-teams"
"""On an event's or command's operation: whether it also reaches its team's feed and webhooks."""

_PARAMETERS = {
    "source": "The service that sent it.",
    "scope": "For an attempt its cluster, or _ if it has none. Else the team, or all.",
    "task_id": "The task to copy: its id, or a unique prefix.",
}
_REPLIES: dict[str, tuple[type[Contract], str]] = {
    "receipt": (TaskReceipt, "The task exists."),
    "rejection": (ErrorBody, "The request was refused."),
}


class _Schemas:
    """The schemas of some models and of their parts, as Crossdock writes them or as it reads them."""

    def __init__(self, models: Iterable[type[Contract]], mode: JsonSchemaMode, suffix: str = "") -> None:
        references, schemas = models_json_schema(
            [(model, mode) for model in models],
            ref_template="#/components/schemas/{model}" + suffix,
            schema_generator=_AsyncApiDialect,
        )
        self.of = {model: reference for (model, _), reference in references.items()}
        self.by_name = {name + suffix: schema for name, schema in schemas["$defs"].items()}


class _AsyncApiDialect(GenerateJsonSchema):
    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        written = super().tagged_union_schema(schema)
        written.pop("discriminator", None)  # AsyncAPI gives the word another meaning than OpenAPI does.
        return written


def document() -> Document:
    kinds = message_types()
    replies = [model for model, _ in _REPLIES.values()]
    sent = _Schemas([Message, *(kind.data for kind in kinds), *replies], "serialization")
    taken = _Schemas([RequestHeaders, *(kind.body for kind in REQUEST_TYPES)], "validation", "-Input")
    # What Crossdock sends is only ever extended, and it passes over the headers that it does not know.
    for schema in [*sent.by_name.values(), taken.by_name["RequestHeaders-Input"]]:
        schema.pop("additionalProperties", None)

    channels = {kind.name: _message_channel(kind, sent) for kind in kinds}
    operations = {
        kind.name: _operation("send", kind.name, kind.summary) | {KIND: kind.kind, FOR_TEAMS: kind.for_teams}
        for kind in kinds
    }
    for request in REQUEST_TYPES:
        name = f"request.{request.name}"
        channels[name] = _request_channel(name, request, taken)
        reply = _on_channel("reply", _REPLIES)
        operations[name] = _operation("receive", name, request.summary) | {"reply": reply, KIND: "request"}
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Crossdock's events, commands and requests",
            "version": __version__,
            "description": f"Events and commands are stored in the JetStream stream {STREAM}. Those marked "
            f"{FOR_TEAMS} also reach their team's feed and webhooks. Requests are core NATS request-reply.",
        },
        "servers": {
            "nats": {
                "host": "{host}",
                "protocol": "nats",
                "variables": {"host": {"default": "localhost:4222"}},
            }
        },
        "defaultContentType": "application/cloudevents+json",
        "channels": channels | {"reply": _reply_channel(sent)},
        "operations": operations,
        "components": {"schemas": sent.by_name | taken.by_name},
    }


def _message_channel(kind: MessageType[Any], sent: _Schemas) -> Document:
    own = {"properties": {"type": {"const": kind.type}, "data": sent.of[kind.data]}}
    return _channel(
        kind.subject("{source}", "{scope}"), kind.name, {"payload": {"allOf": [sent.of[Message], own]}}
    )


def _request_channel(name: str, request: RequestType, taken: _Schemas) -> Document:
    parts = {"headers": taken.of[RequestHeaders], "payload": taken.of[request.body]}
    return _channel(request.subject, name, {"contentType": "application/json"} | parts)


def _reply_channel(sent: _Schemas) -> Document:
    return {
        "address": None,
        "description": f"The request's reply subject, which must begin with {REPLY_PREFIX}.",
        "messages": {
            name: {"summary": summary, "contentType": "application/json", "payload": sent.of[model]}
            for name, (model, summary) in _REPLIES.items()
        },
    }


def _channel(subject: str, name: str, message: Document) -> Document:
    parameters = {each: {"description": _PARAMETERS[each]} for each in re.findall(r"{(\w+)}", subject)}
    return {
        "address": subject,
        **({"parameters": parameters} if parameters else {}),
        "messages": {name: message},
    }


def _operation(action: str, name: str, summary: str) -> Document:
    return {"action": action, "summary": summary, **_on_channel(name, [name])}


def _on_channel(channel: str, messages: Iterable[str]) -> Document:
    return {
        "channel": {"$ref": f"#/channels/{channel}"},
        "messages": [{"$ref": f"#/channels/{channel}/messages/{name}"} for name in messages],
    }
