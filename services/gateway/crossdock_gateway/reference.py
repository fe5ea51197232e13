"""The OpenAPI document as a page to read. Pure. It has no script, since it shares the origin that keeps the proof."""

import json
import re
from collections.abc import Iterable, Iterator
from html import escape

from crossdock_proto.openapi import Document
from crossdock_proto.routes import API

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 3rem auto; padding: 0 1.5rem; }
h2 { margin-top: 2.5rem; } h3 { margin: 2rem 0 0.3rem; } nav a { margin-right: 0.6rem; display: inline-block; }
code { font: 0.9em ui-monospace, monospace; } summary b { display: inline-block; min-width: 4.2em; }
details { border-top: 1px solid #8884; padding: 0.45rem 0; } summary { cursor: pointer; }
details > :not(summary) { margin-left: 1.1rem; } summary span { float: right; }
table { border-collapse: collapse; width: calc(100% - 1.1rem); table-layout: fixed; overflow-wrap: anywhere; }
td, th { text-align: left; vertical-align: top; padding: 0.25rem 0.8rem 0.25rem 0; border-top: 1px solid #8882; }
th:last-child { width: 45%; }
"""
_LIMITS = ("default", "minimum", "maximum", "maxLength", "maxItems", "pattern")


def render(document: Document, nonce: str) -> str:
    groups: dict[str, list[str]] = {}
    for path, item in document["paths"].items():
        for method, operation in item.items():
            groups.setdefault(operation.get("tags", ["other"])[0], []).append(
                _operation(method, path, operation)
            )
    groups = dict(sorted(groups.items()))
    groups["schemas"] = [_schema(name, each) for name, each in document["components"]["schemas"].items()]
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8"><title>Crossdock API</title>',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            '<meta name="color-scheme" content="light dark"><link rel="icon" href="data:,">',
            f'<style nonce="{nonce}">{_STYLE}</style><main><h1>Crossdock API</h1>',
            f"<p>Version {escape(document['info']['version'])}. Send <code>Authorization: Bearer TOKEN</code>. "
            f'A refusal is an {_link("ErrorBody")}. For a client generator: <a href="{API}/openapi.json">'
            f"openapi.json</a>. {_words(document['info'])}</p>",
            f"<nav>{' '.join(map(_link, groups))}</nav>",
            *(f'<h2 id="{escape(name)}">{escape(name)}</h2>{"".join(each)}' for name, each in groups.items()),
            "</main></html>",
        ]
    )


def _operation(method: str, path: str, operation: Document) -> str:
    rows = [
        _row(each["name"], each["schema"], each.get("required", False), f" in the {escape(each['in'])}")
        for each in operation.get("parameters", ())
    ]
    body = f"<p>Body: {_content(operation['requestBody'])}</p>" if "requestBody" in operation else ""
    answers = (
        f"<p>{status}: {_content(answer) or _words(answer)}</p>"
        for status, answer in operation["responses"].items()
        if status.startswith("2")
    )
    return (
        f"<details><summary><b>{method.upper()}</b> <code>{escape(path)}</code> "
        f"<span>{escape(operation.get('summary', '').capitalize())}</span></summary>"
        f"<p>{_words(operation)}</p>{_table('Parameter', rows)}{body}{''.join(answers)}</details>"
    )


def _schema(name: str, schema: Document) -> str:
    required = schema.get("required", ())
    rows = [_row(field, each, field in required) for field, each in schema.get("properties", {}).items()]
    shape = _table("Field", rows) or f"<p>{_type(schema)}</p>"
    return f'<h3 id="{escape(name)}">{escape(name)}</h3><p>{_words(schema)}</p>{shape}'


def _table(heading: str, rows: Iterable[str]) -> str:
    body = "".join(rows)
    return body and f"<table><tr><th>{heading}<th>Type<th>Notes{body}</table>"


def _row(name: str, schema: Document, required: bool, place: str = "") -> str:
    notes = " ".join([_words(schema), *_limits(schema)])
    return (
        f"<tr><td><code>{escape(name)}</code>{place}{', required' * required}<td>{_type(schema)}<td>{notes}"
    )


def _limits(schema: Document) -> Iterator[str]:
    for each in (schema, *schema.get("anyOf", ())):
        yield from (f"{name}: {_literal(each[name])}" for name in _LIMITS if each.get(name) is not None)


def _content(holder: Document) -> str:
    return " or ".join(
        f"{_type(each.get('schema', {}))} as <code>{escape(media_type)}</code>"
        for media_type, each in holder.get("content", {}).items()
    )


def _type(schema: Document) -> str:
    if "$ref" in schema:
        return _link(schema["$ref"].rpartition("/")[2])
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(map(_type, choices))
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return ", ".join(map(_literal, values))
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    for each in (schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()):
        if isinstance(each, dict):
            return f"map of {_type(each)}"
    return escape(str(schema.get("format") or schema.get("type", "anything")))


def _link(name: str) -> str:
    return f'<a href="#{escape(name)}">{escape(name)}</a>'


def _literal(value: object) -> str:
    return f"<code>{escape(json.dumps(value))}</code>"


def _words(described: Document) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(described.get("description", "")))
