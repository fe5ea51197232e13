"""Turns columns and conditions into SQL. What a user wrote is always a bound value."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

from crossdock._columns import FIELDS, FIGURES, TEXT_FIELDS, TIME_FIELDS, Column, Condition
from crossdock_chassis.problems import Invalid, suggestion
from crossdock_proto.resources import parse_duration
from crossdock_proto.tasks import TaskStatus, TaskType

SORTED_CHARACTERS = 128
"""So that a cursor fits in a URL."""
NUMBERS, WORDS, UNSORTED = range(3)
"""The ranks of values, in the order of any sort."""

# Python and Postgres read this alike. With the bound on its length, `numeric` holds every match.
_NUMBER = r"^[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?|[iI]nf(inity)?)$"
_LONGEST_NUMBER = 400
_NUMBER_FIELDS = {
    "duration": "extract(epoch FROM coalesce(ended_at, now()) - started_at)",
    "priority": "priority",
    "last_iteration": "metrics ->> 'last_iteration'",
} | {field: f"extract(epoch FROM {field})" for field in TIME_FIELDS}
_CHOICES = {"status": list(map(str, TaskStatus)), "type": list(map(str, TaskType))}


class Bound(list[object]):
    """The values of one statement."""

    def __call__(self, value: object) -> str:
        self.append(value)
        return f"${len(self)}"


class Cell(NamedTuple):
    """The names under which a statement has a task's value in one column."""

    text: str
    """Null if the task has none."""
    number: str
    """Null unless the value is a number other than NaN."""
    word: str
    """In lower case. Null for NaN and None, which have no place in an order."""

    @classmethod
    def numbered(cls, place: int) -> "Cell":
        return cls(*(f"{field}{place}" for field in cls._fields))


class Key(NamedTuple):
    """One term of an ORDER BY. It is never null."""

    sql: str
    type: str
    descending: bool


def source(column: Column, bind: Bound) -> str:
    """The value as text, from a row of `tasks`."""
    if column.kind == "param":
        return f"param_values ->> {bind(column.name)}::text"
    if column.kind:
        return f"metric_values -> {bind(column.name)}::text ->> {list(FIGURES).index(column.kind)}"
    if column.name not in FIELDS:
        raise Invalid(
            f'a task has no field "{column.name[:100]}"{suggestion(column.name, FIELDS)}',
            f"Write param:SECTION/NAME, metric:NAME, min:NAME, max:NAME or one of {', '.join(FIELDS)}.",
        )
    return f'"{column.name}"' if column.name in TEXT_FIELDS else f"({_NUMBER_FIELDS[column.name]})::text"


def typed(column: Column, cell: Cell) -> str:
    """Selects the cell's three names, given its text."""
    text, number, lowered = cell.text, "NULL::numeric", f"lower({cell.text})"
    if column.kind == "param":
        numeric = f"octet_length({text}) <= {_LONGEST_NUMBER} AND {text} COLLATE \"C\" ~ '{_NUMBER}'"
        number = f"CASE WHEN {numeric} THEN {text}::numeric END"
        lowered = f"CASE WHEN {text} NOT IN ('NaN', 'None') THEN {lowered} END"
    elif not _is_text_field(column):
        number, lowered = f"nullif({text}, 'NaN')::numeric", "NULL::text"
    return f'{text}, {number} AS {cell.number}, {lowered} COLLATE "C" AS {cell.word}'


def word(cell: Cell) -> str:
    """Null for a number too."""
    return f"CASE WHEN {cell.number} IS NULL THEN {cell.word} END"


def keys(cell: Cell, descending: bool) -> list[Key]:
    """A value's rank, number and word. Cells are stored so: a change here needs a migration that makes them again."""
    rank = f"WHEN {cell.number} IS NOT NULL THEN {NUMBERS} WHEN {cell.word} IS NOT NULL THEN {WORDS}"
    return [
        Key(f"CASE {rank} ELSE {UNSORTED} END", "int", descending=False),
        Key(f"coalesce({cell.number}, 0)", "numeric", descending),
        Key(f"coalesce(left({word(cell)}, {SORTED_CHARACTERS}), '')", "text", descending),
    ]


def holds(condition: Condition, cell: Cell, bind: Bound) -> str:
    """A task with no value in the column meets no condition."""
    if not condition.operator:
        return f"{cell.text} IS NOT NULL"
    number = compared_number(condition)
    if number is not None:
        ordered = equated = cell.number
        value = f"{bind(str(number))}::text::numeric"
    else:
        ordered, equated = word(cell), f"lower({cell.text})"
        value = f"lower({bind(condition.value)}::text)"
    match condition.operator:
        case "~":
            return f"strpos({equated}, {value}) > 0"
        case "=":
            return f"{equated} = {value}"
        case "!=":
            return f"{cell.text} IS NOT NULL AND {equated} IS DISTINCT FROM {value}"
        case operator:
            return f"{ordered} {operator} {value}"


def _is_text_field(column: Column) -> bool:
    return not column.kind and column.name in TEXT_FIELDS


def is_number(text: str) -> bool:
    return len(text) <= _LONGEST_NUMBER and bool(re.fullmatch(_NUMBER, text))


def compared_number(condition: Condition) -> Decimal | None:
    """What to compare with, or None to compare as text."""
    column, operator, value, quoted = condition
    if _is_text_field(column):
        choices = _CHOICES.get(column.name)
        if choices and operator in ("=", "!=") and value.lower() not in choices:
            raise Invalid(f'no task has the {column} "{value[:100]}"', f"Choose from {', '.join(choices)}.")
        return None
    number = Decimal(value) if is_number(value) else None
    if column.kind == "param":
        return None if quoted or operator == "~" else number
    if operator == "~":
        raise Invalid(f"{column} is not text, so ~ cannot look inside it", "Use = != < <= > or >=.")
    if not column.kind and column.name in TIME_FIELDS:
        return _moment(column, value)
    if number is not None or (column.kind and value.lower() == "nan" and operator in ("=", "!=")):
        return number
    if column == Column("", "duration"):
        return _seconds(value)
    raise Invalid(f'{column} is a number, and cannot be {operator} "{value[:100]}"')


def _moment(column: Column, value: str) -> Decimal:
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        raise Invalid(
            f'{column} is a time, and "{value[:100]}" is not', "Write 2027-01-31 or 2027-01-31T12:00+01:00."
        ) from None
    return Decimal(f"{moment.replace(tzinfo=moment.tzinfo or UTC).timestamp():.6f}")


def _seconds(value: str) -> Decimal:
    try:
        return Decimal(parse_duration(value))
    except ValueError:
        raise Invalid(f'"{value[:100]}" is not a duration', "Write seconds, or such as 90m or 2h.") from None
