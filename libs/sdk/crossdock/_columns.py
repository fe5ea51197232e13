"""How a column, a sort and a condition are written. The scheduler reads them with this same code."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from crossdock.errors import Invalid

TEXT_FIELDS = ("name", "project", "status", "queue", "user", "type")
TIME_FIELDS = ("created_at", "updated_at", "started_at", "ended_at")
FIELDS = (*TEXT_FIELDS, *TIME_FIELDS, "duration", "priority", "last_iteration")
FIGURES = {"metric": "last", "min": "min", "max": "max"}
"""The kinds of column that read a metric, and which of a series' figures each one takes."""

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_COLUMN = re.compile(rf'\s*(?:(param|metric|min|max):\s*)?(?:({_QUOTED})|([^<>=!~"]*))\s*', re.DOTALL)
_COMPARISON = re.compile(r"(<=|>=|!=|==|[<>=~])(.*)", re.DOTALL)
_QUOTING = 'Put a name with any of < > = ! ~ " in double quotes, as in metric:"top>5".'


class Column(NamedTuple):
    kind: str
    """`param`, one of FIGURES, or empty for a field or a name that is yet to be looked up."""
    name: str

    def __str__(self) -> str:
        bare = re.fullmatch(r'[^<>=!~"]+', self.name) and self.name == self.name.strip()
        name = self.name if bare and self.name.isprintable() else _quoted(self.name)
        return f"{self.kind}:{name}" if self.kind else name


class Sort(NamedTuple):
    column: Column
    descending: bool

    def __str__(self) -> str:
        return f"{'-' * self.descending}{self.column}"


class Condition(NamedTuple):
    column: Column
    operator: str = ""
    """Empty if the task need only have the column."""
    value: str = ""
    quoted: bool = False
    """The value is text even if it looks like a number."""

    def __str__(self) -> str:
        return f"{self.column}{self.operator} {_quoted(self.value) if self.quoted else self.value}".rstrip()


def read_column(text: str) -> Column:
    column, rest = _split(text)
    if rest:
        raise Invalid(f"{_shown(text)} is not one column", _QUOTING)
    return column


def read_sort(text: str) -> Sort:
    descending = text.lstrip().startswith("-")
    return Sort(read_column(text.lstrip()[descending:]), descending)


def read_condition(text: str) -> Condition:
    column, rest = _split(text)
    if not rest:
        return Condition(column)
    comparison = _COMPARISON.fullmatch(rest)
    if comparison is None:
        raise Invalid(f"{_shown(text)} has none of = != < <= > >= ~ after its column", _QUOTING)
    operator, value = comparison[1].replace("==", "="), comparison[2].strip()
    if value.startswith('"'):
        return Condition(column, operator, _unquoted(value), quoted=True)
    if not value or value[0] in "<>=!~":
        raise Invalid(
            f"{_shown(text)} has no value after {operator}",
            "Compare with = != < <= > >= or ~. Put an empty value, or one that starts so, in double quotes.",
        )
    return Condition(column, operator, value)


def _split(text: str) -> tuple[Column, str]:
    found = _COLUMN.match(text)
    assert found is not None, "every part may be empty"
    name = _unquoted(found[2]) if found[2] else found[3].strip()
    if not name:
        raise Invalid(f"{_shown(text)} names no column", _QUOTING)
    return Column(found[1] or "", name), text[found.end() :]


def _unquoted(text: str) -> str:
    try:
        return str(json.loads(text, strict=False))
    except ValueError:
        raise Invalid(
            f"{_shown(text)} is not one piece of quoted text", r"Between double quotes, write \" and \\."
        ) from None


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _shown(text: str) -> str:
    return f"'{text[:100]}'"
