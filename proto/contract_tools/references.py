"""Follows `$ref` within one document."""

from typing import Any

Document = dict[str, Any]


def resolved(document: Document, node: Document) -> Document:
    """What `node` refers to, with the keywords that stand beside its `$ref`."""
    if "$ref" not in node:
        return node
    target = document
    for step in node["$ref"].removeprefix("#/").split("/"):
        target = target[step]
    return resolved(document, target) | {word: value for word, value in node.items() if word != "$ref"}


def name_of(reference: Document) -> str:
    return str(reference["$ref"].rpartition("/")[2])
