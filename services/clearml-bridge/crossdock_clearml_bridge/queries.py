"""What a `get_all` asks for: which records, in what order, and which of their fields. No I/O.

It works on records as the client sees them, so tasks, projects, queues and models share it.
"""

import asyncio
import math
import operator
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from crossdock._matching import tags_match
from crossdock_chassis.problems import Invalid, suggestion
from crossdock_clearml_bridge.calls import Body
from crossdock_clearml_bridge.envelope import Json, Unsupported
from crossdock_clearml_bridge.patterns import Pattern

Texts = Annotated[
    list[Annotated[str, Field(max_length=1000)]],
    Field(default_factory=list, max_length=1000),
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given or []),
]
"""One text, several or none."""
Test = Callable[[Json], bool]

_NO_FILTERS = {"method", "refresh_scroll", "include_stats", "max_task_entries", "check_own_contents"}
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_MOST_FILTERS = 20
_MOST_DOTS = 10
_FOR_PATTERNS = ThreadPoolExecutor(2, "patterns")
"""Costly ones then wait only for each other, and not in the threads that all other work shares."""


class FieldsPattern(Body):
    fields: Texts = Field(max_length=_MOST_FILTERS)
    pattern: str | None = None


class Asked(Body):
    """Any other argument names a field, and lists the values or bounds that it may have."""

    model_config = ConfigDict(extra="allow")

    id: Texts
    name: str | None = None
    tags: Texts
    system_tags: Texts
    search_text: str | None = Field(None, max_length=1000)
    search_hidden: bool | None = None
    all_of: FieldsPattern | None = Field(None, alias="_all_")
    any_of: FieldsPattern | None = Field(None, alias="_any_")
    order_by: Texts = Field(max_length=_MOST_FILTERS)
    only_fields: Texts = Field(max_length=200)
    page: int | None = Field(None, ge=0)
    page_size: int | None = Field(None, ge=1)
    scroll_id: int | None = Field(None, ge=0)
    size: int | None = Field(None, ge=1)


class Query:
    def __init__(self, asked: Asked, fields: Collection[str]) -> None:
        """`fields` are those that such a record has. A filter on another is refused, not passed over."""
        self.asked = asked
        self.name = Pattern(asked.name) if asked.name else None
        others = {
            path: wanted
            for path, wanted in (asked.model_extra or {}).items()
            if path not in _NO_FILTERS and wanted not in (None, [], "")
        }
        if len(others) > _MOST_FILTERS:
            raise Invalid(f"a list can have {_MOST_FILTERS} filters on fields")
        for path in others:
            if _root(path) not in fields:
                raise Unsupported(f'Crossdock cannot filter by "{path[:80]}"{suggestion(path[:80], fields)}')
        searched = [path for each in (asked.all_of, asked.any_of) if each for path in each.fields]
        self.reads = {_root(path) for path in (*others, *searched, *asked.order_by)}
        """The fields that choosing and ordering need, beyond `id`, `name` and the tags."""
        self.reads |= {"comment", "description"} if asked.search_text else set()
        self.gives = {_root(path) for path in asked.only_fields} or set(fields)
        self._patterns = [self.name] if self.name else []
        self._tests = [*self._own_tests(), *(_among(path, wanted) for path, wanted in others.items())]
        size, number = (asked.size, asked.scroll_id) if asked.size else (asked.page_size, asked.page)
        self._number = number or 0
        self.needed = size and size * (self._number + 1)
        """How many of the first matches fill the page. None if all are wanted."""
        self._skipped = (size or 0) * self._number

    async def matching(self, records: Iterable[Json]) -> list[Json]:
        pool = None if all(each.literal for each in self._patterns) else _FOR_PATTERNS
        found = (record for record in records if all(test(record) for test in self._tests))
        return await asyncio.get_running_loop().run_in_executor(pool, lambda: list(found))

    def ordered(self, records: Iterable[Json]) -> list[Json]:
        """Those that lack a field come last, either way."""
        result = list(records)
        for written in reversed(self.asked.order_by):
            keyed = [(_sort_key(value_at(record, written.lstrip("+-"))), record) for record in result]
            having = [pair for pair in keyed if pair[0]]
            having.sort(key=operator.itemgetter(0), reverse=written.startswith("-"))
            result = [record for _, record in having] + [record for key, record in keyed if not key]
        return result[: self.needed]

    def answer(self, noun: str, matches: Iterable[Json]) -> Json:
        page = [picked(record, self.asked.only_fields) for record in self.ordered(matches)[self._skipped :]]
        return {noun: page} | ({"scroll_id": str(self._number + 1)} if self.asked.size else {})

    def _own_tests(self) -> Iterable[Test]:
        asked, ids = self.asked, set(self.asked.id)
        if ids:
            yield lambda record: record["id"] in ids
        if name := self.name:
            yield lambda record: name.found_in(record["name"])
        if not (asked.search_hidden or ids or (name and name.whole) or "hidden" in asked.system_tags):
            yield lambda record: "hidden" not in record["system_tags"]
        yield lambda record: tags_match(record["tags"], asked.tags)
        yield lambda record: tags_match(record["system_tags"], asked.system_tags)
        if words := (asked.search_text or "").replace('"', " ").casefold().split()[:_MOST_FILTERS]:
            yield lambda record: _has_a_word(record, words)
        for combine, search in ((all, asked.all_of), (any, asked.any_of)):
            if search and search.pattern and search.fields:
                self._patterns.append(Pattern(search.pattern))
                yield _found_in(search.fields, self._patterns[-1], combine)


def value_at(record: Json, path: str) -> Any:
    value: Any = record
    for key in _keys(record, path):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def picked(record: Json, paths: Sequence[str]) -> Json:
    """The client takes a field's parents to be there even if it is not."""
    if not paths:
        return record
    result: Json = {"id": record["id"]}
    for path in sorted(paths, key=len, reverse=True):
        source, target, keys = record, result, _keys(record, path)
        for depth, key in enumerate(keys, 1):
            if key not in source:
                break
            if depth == len(keys) or not isinstance(source[key], dict):
                target[key] = source[key]
                break
            source, target = source[key], target.setdefault(key, {})
    return result


def _root(path: str) -> str:
    return path.lstrip("+-").partition(".")[0]


def _keys(record: Json, path: str) -> list[str]:
    """A parameter's name may itself hold dots, plain or as %2E."""
    keys, words = [], path.replace("%2E", ".").split(".", _MOST_DOTS)
    value: Any = record
    while words:
        known = value if isinstance(value, dict) else {}
        count = next((n for n in range(len(words), 1, -1) if ".".join(words[:n]) in known), 1)
        keys.append(".".join(words[:count]))
        value, words = known.get(keys[-1]), words[count:]
    return keys


def _has_a_word(record: Json, words: Sequence[str]) -> bool:
    text = " ".join(record.get(field) or "" for field in ("id", "name", "comment", "description")).casefold()
    return any(word in text for word in words)


def _found_in(paths: Sequence[str], pattern: Pattern, combine: Callable[[Iterable[bool]], bool]) -> Test:
    def has(value: object) -> bool:
        texts = [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]
        return any(map(pattern.found_in, texts))

    return lambda record: combine(has(value_at(record, path)) for path in paths)


def _among(path: str, wanted: object) -> Test:
    options = (wanted if isinstance(wanted, list) else [wanted])[:1000]
    written = [re.fullmatch(r"([<>]=?)\s*(.+)", each) for each in options if isinstance(each, str)]
    bounds = [(_COMPARISONS[each[1]], each[2]) for each in written if each]
    texts = set(map(str, options))

    def test(record: Json) -> bool:
        value = value_at(record, path)
        if isinstance(value, datetime):
            limits = bounds or zip((operator.ge, operator.le), options, strict=False)
            return all(compare(value, _time(limit)) for compare, limit in limits if limit)
        if bounds:
            return value is not None and all(
                compare(_sort_key(value), _sort_key(at)) for compare, at in bounds
            )
        return value is not None and str(value) in texts

    return test


def _time(written: object) -> datetime:
    try:
        moment = datetime.fromisoformat(str(written))
    except ValueError:
        raise Invalid(f'"{str(written)[:80]}" is not a time like 2026-03-01T12:00') from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _sort_key(value: object) -> tuple[Any, ...]:
    """Empty for no value. Text that is a number, as a parameter's is, sorts as one."""
    if isinstance(value, datetime):
        value = value.timestamp()
    if not isinstance(value, str | int | float):
        return ()
    with suppress(ValueError, OverflowError):
        return () if math.isnan(number := float(value)) else (0, number)
    return 1, str(value)
