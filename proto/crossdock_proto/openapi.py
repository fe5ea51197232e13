"""One OpenAPI document for the public API, from each service's own."""

from collections.abc import Iterator, Sequence
from typing import Any

from crossdock_proto.routes import API

Document = dict[str, Any]


def merge(documents: Sequence[Document]) -> Document:
    paths: Document = {}
    schemas: Document = {}
    for document in documents:
        public = {path: item for path, item in document["paths"].items() if path.startswith(API)}
        paths |= public
        for name, schema in _used(public, document["components"]["schemas"]).items():
            if schemas.setdefault(name, schema) != schema:
                raise ValueError(f"two services mean different things by the schema {name}")
    components = documents[0]["components"] | {"schemas": dict(sorted(schemas.items()))}
    return documents[0] | {"paths": paths, "components": components}


def _used(root: object, schemas: Document) -> Document:
    found: Document = {}
    unread = [root]
    while unread:
        for name in set(_references(unread.pop())) - found.keys():
            found[name] = schemas[name]
            unread.append(schemas[name])
    return found


def _references(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(node.get("$ref"), str):
            yield node["$ref"].rpartition("/")[2]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _references(child)
