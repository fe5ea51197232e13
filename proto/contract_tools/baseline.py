"""The contract that the last release promised. `make baseline` rewrites it from today's."""

import json
from pathlib import Path
from typing import Any

from contract_tools.references import Document

FOLDER = Path(__file__).parents[1] / "baseline"
NAMES = ("openapi.json", "asyncapi.json")

_PROSE = {"info", "title", "summary", "description", "examples", "tags", "operationId"}
_BY_NAME = {"properties", "patternProperties", "schemas", "channels", "operations", "messages", "parameters"}
"""The keys under these are names, which may well be `title` or `tags`."""
_LITERAL = {"default", "const", "enum"}
_WIDTH = 200


def promised(name: str) -> Document:
    document: Document = json.loads((FOLDER / name).read_text())
    return document


def written(document: Document) -> str:
    return _lines(_without_prose(document)) + "\n"


def _without_prose(node: Any, *, named: bool = False) -> Any:
    if isinstance(node, list):
        return [_without_prose(each) for each in node]
    if not isinstance(node, dict):
        return node
    if named:
        return {name: _without_prose(each) for name, each in node.items()}
    return {
        word: value if word in _LITERAL else _without_prose(value, named=word in _BY_NAME)
        for word, value in node.items()
        if word not in _PROSE
    }


def _lines(node: Any, indent: str = "") -> str:
    """Whatever is short stays on one line, so that a changed field is a changed line."""
    compact, inner = json.dumps(node, separators=(",", ":"), sort_keys=True), indent + " "
    if len(compact) <= _WIDTH or not isinstance(node, dict | list):
        return compact
    if isinstance(node, list):
        return "[\n" + ",\n".join(inner + _lines(each, inner) for each in node) + f"\n{indent}]"
    entries = (f"{inner}{json.dumps(key)}:{_lines(node[key], inner)}" for key in sorted(node))
    return "{\n" + ",\n".join(entries) + f"\n{indent}}}"


if __name__ == "__main__":
    for each in NAMES:
        (FOLDER / each).write_text(written(json.loads((FOLDER.parent / each).read_text())))
