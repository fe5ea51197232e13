"""Compares two JSON Schemas by what they allow, so that their names and the way they are split do not matter."""

import json
import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from contract_tools.references import Document, resolved

Schema = dict[str, Any]
Direction = Literal["request", "answer"]
"""Crossdock must still take every old request, and give only answers that an old reader can read. An event is one."""

_BOUNDS = (
    # The sign that makes a larger number the tighter one, the inclusive keywords, and the exclusive ones.
    (1, ("minimum", "ge"), ("exclusiveMinimum", "gt")),
    (-1, ("maximum", "le"), ("exclusiveMaximum", "lt")),
    *((1, (f"min{noun}",), ()) for noun in ("Length", "Items", "Properties")),
    *((-1, (f"max{noun}",), ()) for noun in ("Length", "Items", "Properties")),
)
_OPAQUE_RULES = ("pattern", "format", "multipleOf", "uniqueItems")
"""Whether one such rule is looser than another is not worked out, so any new or changed one narrows."""


class Break(NamedTuple):
    place: tuple[str, ...]
    what: str


class Comparer:
    def __init__(self, old: Document, new: Document, direction: Direction) -> None:
        self._old, self._new = old, new
        self._asked = direction == "request"
        self._known: dict[str, list[Break]] = {}

    def breaks(self, old: Schema, new: Schema) -> list[Break]:
        pair = json.dumps([old, new])
        if pair not in self._known:
            self._known[pair] = []  # A schema that holds itself is compared once.
            self._known[pair] = list(dict.fromkeys(self._compare(old, new)))
        return self._known[pair]

    def _compare(self, old: Schema, new: Schema) -> Iterator[Break]:
        olds, news = _options(self._old, old), _options(self._new, new)
        if self._asked:
            before, after = (json.dumps(each.get("default"), sort_keys=True) for each in (old, new))
            if old.get("default") != new.get("default"):
                yield Break((), f"the default was {before} and is {after}")
            yield from self._still_taken(olds, news)
        elif all("type" in option for option in olds):
            yield from self._still_readable(olds, news)

    def _still_taken(self, olds: list[Schema], news: list[Schema]) -> Iterator[Break]:
        for old in olds:
            if pairs := [(old, new) for new in news if _within(old, new)]:
                yield from self._fewest(pairs)
            else:
                yield Break((), f"no longer takes {_type(old)}")

    def _still_readable(self, olds: list[Schema], news: list[Schema]) -> Iterator[Break]:
        tags = [_tag(old) for old in olds]
        for new in news:
            if not (pairs := [(old, new) for old in olds if _within(new, old)]):
                was = " or ".join(dict.fromkeys(map(_type, olds)))
                yield Break((), f"may now be {_type(new)}, and was {was}")
            elif _tag(new) in tags or not (_tag(new) and all(_tag(old) for old, _ in pairs)):
                yield from self._fewest(pairs)
        for old in olds:  # A reader may be waiting for a variant, as for a value of an enum.
            if _tag(old) and (pairs := [(old, new) for new in news if _within(new, old)]):
                yield from self._fewest(pairs)

    def _fewest(self, pairs: list[tuple[Schema, Schema]]) -> list[Break]:
        alike = [(old, new) for old, new in pairs if _tag(old) == _tag(new)]
        return min((list(self._compare_options(*pair)) for pair in alike or pairs), key=len)

    def _compare_options(self, old: Schema, new: Schema) -> Iterator[Break]:
        for what in _narrowed(old, new) if self._asked else _reworded(old, new):
            yield Break((), what)
        yield from self._fields(old, new)
        before, after = _parts(old), _parts(new)
        for step in sorted(before.keys() | after.keys()):
            if self._asked or step != "{key}":
                default = {"type": "string"} if step == "{key}" else {}
                yield from self._under(step, before.get(step, default), after.get(step, default))

    def _fields(self, old: Schema, new: Schema) -> Iterator[Break]:
        before, after = old.get("properties", {}), new.get("properties", {})
        required_before, required_after = set(old.get("required", ())), set(new.get("required", ()))
        for name in before:
            if name in after:
                yield from self._under(name, before[name], after[name])
            else:
                yield Break((name,), "removed")
        if self._asked:
            yield from (Break((name,), "now required") for name in sorted(required_after - required_before))
        else:
            optional = (required_before - required_after) & after.keys()
            yield from (Break((name,), "may now be absent") for name in sorted(optional))

    def _under(self, step: str, old: Schema, new: Schema) -> Iterator[Break]:
        return (Break((step, *place), what) for place, what in self.breaks(old, new))


def _options(document: Document, schema: Schema) -> list[Schema]:
    """The schema as alternatives that each have one type, or none if they allow anything."""
    schema = resolved(document, schema)
    for word in ("allOf", "anyOf", "oneOf"):
        if word in schema:
            rest = {other: value for other, value in schema.items() if other != word}
            if word == "allOf":
                for part in schema[word]:
                    rest = _both(rest, resolved(document, part))
                return _options(document, rest)
            parts = [_both(rest, resolved(document, part)) for part in schema[word]]
            return [option for part in parts for option in _options(document, part)]
    if isinstance(schema.get("type"), list):
        return [schema | {"type": each} for each in schema["type"]]
    return [schema]


def _both(first: Schema, second: Schema) -> Schema:
    merged = first | second
    if "properties" in first and "properties" in second:
        shared = first["properties"].keys() & second["properties"].keys()
        joined = {name: {"allOf": [first["properties"][name], second["properties"][name]]} for name in shared}
        merged["properties"] = first["properties"] | second["properties"] | joined
    if "required" in merged:
        merged["required"] = [*first.get("required", ()), *second.get("required", ())]
    return merged


def _type(option: Schema) -> str:
    return str(option.get("type", "anything"))


def _within(inner: Schema, outer: Schema) -> bool:
    return _type(outer) in (_type(inner), "anything") or (_type(inner), _type(outer)) == ("integer", "number")


def _tag(option: Schema) -> dict[str, Any]:
    """The constant fields that tell one variant of a union from another."""
    return {name: field["const"] for name, field in option.get("properties", {}).items() if "const" in field}


def _values(option: Schema) -> list[Any] | None:
    return [option["const"]] if "const" in option else option.get("enum")


def _parts(option: Schema) -> dict[str, Schema]:
    """The schemas of a list's items, and of a map's keys and values."""
    parts = {f"[{place}]": item for place, item in enumerate(option.get("prefixItems", ()))}
    if "items" in option:
        parts["[]"] = option["items"]
    keys = option.get("propertyNames", {})
    if patterns := option.get("patternProperties"):
        parts["{}"], keys = {"anyOf": list(patterns.values())}, keys | {"pattern": "|".join(patterns)}
    elif isinstance(option.get("additionalProperties"), dict):
        parts["{}"] = option["additionalProperties"]
    return parts | ({"{key}": {"type": "string"} | keys} if keys else {})


def _lost_values(old: Schema, new: Schema) -> list[str]:
    before, after = _values(old), _values(new)
    return (
        [] if before is None or after is None else [json.dumps(each) for each in before if each not in after]
    )


def _reworded(old: Schema, new: Schema) -> Iterator[str]:
    yield from (f"is never {value} any more" for value in _lost_values(old, new))
    if "format" in old and old["format"] != new.get("format"):
        yield f"is no longer a {old['format']}"


def _narrowed(old: Schema, new: Schema) -> Iterator[str]:
    yield from (f"no longer takes {value}" for value in _lost_values(old, new))
    if _values(old) is None and _values(new) is not None:
        yield f"now takes only {json.dumps(_values(new))}"
    for word in _OPAQUE_RULES:
        if new.get(word) and new[word] != old.get(word):
            yield f"has the new {word} {new[word]}"
    for sign, inclusive, exclusive in _BOUNDS:
        before, after = (_tightest(each, sign, inclusive, exclusive) for each in (old, new))
        if after[:2] > before[:2]:
            yield f"has the tighter {after[2]} {new[after[2]]}"
    if new.get("additionalProperties") is False and old.get("additionalProperties") is not False:
        yield "no longer takes other fields"


def _tightest(
    option: Schema, sign: int, inclusive: tuple[str, ...], exclusive: tuple[str, ...]
) -> tuple[float, bool, str]:
    stated = [
        (sign * option[word], word in exclusive, word) for word in inclusive + exclusive if word in option
    ]
    return max(stated, default=(-math.inf, False, ""))
