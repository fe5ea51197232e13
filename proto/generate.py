"""Writes the contract files in this folder, and the event catalogue, from the models and routes: `make contracts`."""

import json
from pathlib import Path
from typing import Any

from contract_tools import asyncapi, event_catalogue
from crossdock_chassis.process import load_service
from crossdock_proto import openapi
from crossdock_proto.routes import API_SERVICES
from crossdock_proto.setup import Setup

FOLDER = Path(__file__).parent


def files() -> dict[str, str]:
    documents = {
        "openapi.json": _openapi(),
        "asyncapi.json": asyncapi.document(),
        "setup.schema.json": _setup_schema(),
    }
    written = {name: json.dumps(document, indent=1) + "\n" for name, document in documents.items()}
    return written | {"../docs/event-catalogue.md": event_catalogue.page(documents["asyncapi.json"])}


def _openapi() -> dict[str, Any]:
    services = sorted(API_SERVICES, key=lambda name: name != "gateway")
    return openapi.merge([load_service(name).make_app({}).openapi() for name in services])


def _setup_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Setup.model_json_schema()}


if __name__ == "__main__":
    for name, content in files().items():
        (FOLDER / name).write_text(content)
