"""Reads OpenAPI and AsyncAPI documents as the same thing: operations, with what each takes and gives."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from contract_tools.asyncapi import FOR_TEAMS
from contract_tools.references import Document, name_of, resolved
from contract_tools.schema_breaks import Comparer, Schema

_PARAMETER = re.compile(r"{([^}]+)}")


@dataclass
class Operation:
    label: str
    takes: Schema = field(default_factory=dict)
    """An object with a field for each parameter and body."""
    gives: dict[str, Schema] = field(default_factory=dict)
    promises: set[str] = field(default_factory=set)

    def take(self, name: str, schema: Schema, *, required: bool) -> None:
        self.takes.setdefault("properties", {})[name] = schema
        self.takes.setdefault("required", []).extend([name] * required)


def breaks(old: Document, new: Document) -> list[str]:
    """A line for each way in which `new` would break a consumer of `old`."""
    requests, answers = Comparer(old, new, "request"), Comparer(old, new, "answer")
    current, lines = _operations(new), []
    for key, before in _operations(old).items():
        if (after := current.get(key)) is None:
            lines.append(f"{before.label}: removed")
            continue
        lines += [
            f"{before.label}: no longer {promise}" for promise in sorted(before.promises - after.promises)
        ]
        found = requests.breaks(before.takes, after.takes) + answers.breaks(
            {"type": "object", "properties": before.gives}, {"type": "object", "properties": after.gives}
        )
        lines += [f"{before.label}: {_path(place)}: {what}" for place, what in found]
    return lines


def _path(place: tuple[str, ...]) -> str:
    return "".join(step if step[0] in "[{" else f".{step}" for step in place).removeprefix(".")


def _operations(document: Document) -> dict[str, Operation]:
    """By address. A parameter in one is known by its place, since its name is never sent."""
    found = _routes(document) if "openapi" in document else _subjects(document)
    return {_PARAMETER.sub("{}", operation.label): operation for operation in found}


def _routes(document: Document) -> Iterator[Operation]:
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            operation = Operation(f"{method.upper()} {path}")
            for parameter in route.get("parameters", ()):
                name = _parameter_name(path, parameter["in"], parameter["name"])
                operation.take(name, parameter["schema"], required=parameter.get("required", False))
            body = route.get("requestBody", {})
            for media, content in body.get("content", {}).items():
                operation.take(_as("body", media), content.get("schema", {}), required=False)
            if not body.get("required"):
                operation.promises.add("works with no body")
            if not route.get("security"):
                operation.promises.add("works with no token")
            for status, response in route["responses"].items():
                operation.promises.add(f"answers {status}")
                for media, content in response.get("content", {}).items():
                    operation.gives[_as(f"answer {status}", media)] = content.get("schema", {})
            yield operation


def _parameter_name(path: str, place: str, name: str) -> str:
    if place == "path":
        return f"path parameter {_PARAMETER.findall(path).index(name) + 1}"
    return f"{place} {name.lower() if place == 'header' else name}"


def _as(part: str, media: str) -> str:
    return part if media == "application/json" else f"{part} as {media}"


def _subjects(document: Document) -> Iterator[Operation]:
    for described in document["operations"].values():
        operation = Operation(resolved(document, described["channel"])["address"])
        [message] = [resolved(document, each) for each in described["messages"]]
        if described["action"] == "send":
            operation.gives["message"] = message["payload"]
        else:
            operation.take("headers", message["headers"], required=True)
            operation.take("body", message["payload"], required=True)
        for reply in described.get("reply", {}).get("messages", ()):
            operation.gives[name_of(reply)] = resolved(document, reply)["payload"]
        if described.get(FOR_TEAMS):
            operation.promises.add("reaches teams")
        yield operation
