"""Writes the contract files in this folder from the models and routes: `make contracts`."""

import json
from pathlib import Path
from typing import Any

from pydantic.json_schema import models_json_schema

from crossdock import __version__
from crossdock_chassis.process import load_service
from crossdock_proto import openapi
from crossdock_proto.base import Contract
from crossdock_proto.catalogue import message_types
from crossdock_proto.messages import Message, MessageType
from crossdock_proto.routes import API_SERVICES
from crossdock_proto.setup import Setup

FOLDER = Path(__file__).parent


def files() -> dict[str, str]:
    documents = {
        "openapi.json": _openapi(),
        "asyncapi.json": _asyncapi(),
        "setup.schema.json": _setup_schema(),
    }
    return {name: json.dumps(document, indent=1) + "\n" for name, document in documents.items()}


def _openapi() -> dict[str, Any]:
    services = sorted(API_SERVICES, key=lambda name: name != "gateway")
    return openapi.merge([load_service(name).make_app({}).openapi() for name in services])


def _asyncapi() -> dict[str, Any]:
    kinds = message_types()
    models: list[type[Contract]] = [Message, *(kind.data for kind in kinds)]
    references, schemas = models_json_schema(
        [(model, "serialization") for model in models], ref_template="#/components/schemas/{model}"
    )
    # Messages are only ever extended, so a consumer must pass over fields that it does not know.
    for schema in schemas["$defs"].values():
        schema.pop("additionalProperties", None)

    def channel(kind: MessageType[Any]) -> dict[str, Any]:
        own = {"properties": {"type": {"const": kind.type}, "data": references[kind.data, "serialization"]}}
        return {
            "address": kind.subject("{source}", "{scope}"),
            "parameters": {
                "source": {"description": "The service that sent it."},
                "scope": {
                    "description": "For an attempt its cluster, or _ if it has none. Else the team, or all."
                },
            },
            "messages": {
                kind.name: {
                    "summary": kind.summary,
                    "payload": {"allOf": [references[Message, "serialization"], own]},
                }
            },
        }

    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Crossdock's events and commands", "version": __version__},
        "defaultContentType": "application/cloudevents+json",
        "channels": {kind.name: channel(kind) for kind in kinds},
        "components": {"schemas": schemas["$defs"]},
    }


def _setup_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Setup.model_json_schema()}


if __name__ == "__main__":
    for name, content in files().items():
        (FOLDER / name).write_text(content)
