"""Lists of tasks: filtered, sorted and in pages. Also the names that they can be sorted by."""

import base64
import json
import zlib
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from pydantic import BaseModel, Field

from crossdock import _columns, errors
from crossdock._columns import Column, Condition, Sort
from crossdock_chassis import paging
from crossdock_chassis.database import Queries
from crossdock_chassis.problems import Invalid
from crossdock_proto.base import Id, Line, Name, Page
from crossdock_proto.columns import ColumnInUse
from crossdock_proto.tasks import Task, TaskStatus, TaskType
from crossdock_scheduler.store import columns, tasks

NAMES_IN_A_PAGE = 5000
_SORTED_CHARACTERS = 128
"""So that a cursor fits in a URL."""

_NAMES_OF_KIND = """
SELECT '{kind}' AS kind, name, sum(alike.tasks)::bigint AS tasks
FROM (
    SELECT min(id) AS id, count(*) AS tasks FROM tasks
    WHERE team = $1 AND deleted_at IS NULL AND ($2::text IS NULL OR project = $2) GROUP BY {kind}_names
) AS alike, jsonb_object_keys((SELECT {kind}_values FROM tasks WHERE id = alike.id)) AS name
GROUP BY name
"""
_NAMES = f"""
SELECT * FROM ({_NAMES_OF_KIND.format(kind="metric")} UNION ALL {_NAMES_OF_KIND.format(kind="param")}) AS named
WHERE kind || name > $3 COLLATE "C" ORDER BY kind || name COLLATE "C" LIMIT $4
"""


class Filters(BaseModel):
    status: list[TaskStatus] = Field(default_factory=list, description="Any of these.")
    project: Name | None = None
    queue: Name | None = None
    user: Name | None = None
    type: TaskType | None = None
    parent: Id | None = None
    name: Name | None = Field(None, description="Part of the name, in any letter case.")
    tag: list[Name] = Field(default_factory=list, description="All of these.")
    where: list[Line] = Field(
        default_factory=list, max_length=20, description="All of these, such as `param:Args/lr<1e-3`."
    )
    sort: list[Line] = Field(
        default_factory=list,
        max_length=5,
        description="Columns, such as `min:loss/eval`. A leading `-` puts the highest first.",
    )
    limit: paging.Limit = 50
    cursor: Annotated[int, Field(ge=0, lt=2**63)] | str | None = Field(
        None, union_mode="left_to_right", description="The `next_cursor` of the page before."
    )


class _Key(NamedTuple):
    """One term of an ORDER BY. It is never null."""

    sql: str
    type: str
    descending: bool


async def page(db: Queries, team: str, filters: Filters) -> Page[Task]:
    try:
        sorts = [_columns.read_sort(each) for each in filters.sort]
        conditions = [_columns.read_condition(each) for each in filters.where]
    except errors.Invalid as error:
        raise Invalid(error.message, error.remedy) from None
    bind = columns.Bound()
    rows = await db.fetch(_statement(team, filters, sorts, conditions, bind), *bind)
    more = len(rows) > filters.limit
    return Page(
        items=[tasks.whole(row) for row in rows[: filters.limit]],
        next_cursor=_cursor(sorts, rows[filters.limit - 1]["place"]) if more else None,
    )


async def columns_in_use(db: Queries, team: str, project: str | None, cursor: str) -> Page[ColumnInUse]:
    rows = await db.fetch(_NAMES, team, project, cursor, NAMES_IN_A_PAGE + 1)
    items = [ColumnInUse(column=str(Column(row["kind"], row["name"])), **row) for row in rows]
    if len(items) <= NAMES_IN_A_PAGE:
        return Page(items=items)
    return Page(items=items[:-1], next_cursor=items[-2].kind + items[-2].name)


def _statement(
    team: str, filters: Filters, sorts: Sequence[Sort], conditions: Sequence[Condition], bind: columns.Bound
) -> str:
    used = dict.fromkeys([*(each.column for each in sorts), *(each.column for each in conditions)])
    cells = {column: columns.Cell.numbered(number) for number, column in enumerate(used)}
    sources = [f"{columns.source(column, bind)} AS {cell.text}" for column, cell in cells.items()]
    typed = [columns.typed(column, cell) for column, cell in cells.items()]
    keys = [key for column, descending in sorts for key in _keys(cells[column], descending)]
    keys.append(_Key("position", "bigint", descending=True))
    tests = [columns.holds(each, cells[each.column], bind) for each in conditions]
    if filters.cursor is not None:
        tests.append(_after(keys, _place(sorts, filters.cursor, len(keys)), bind))
    order = ", ".join(f"key{number}{' DESC' * key.descending}" for number, key in enumerate(keys))
    # Each value is unpacked once a task, however often it is used. With no sort, the index ends the search early.
    once = "OFFSET 0" if sorts else ""
    return f"""
    SELECT whole.*, ARRAY[{", ".join(f"key{number}::text" for number in range(len(keys)))}] AS place
    FROM (
        SELECT id, {", ".join(f"{key.sql} AS key{number}" for number, key in enumerate(keys))}
        FROM (
            SELECT {", ".join(["id", "position", *typed])} FROM (
                SELECT {", ".join(["id", "position", *sources])} FROM tasks
                WHERE deleted_at IS NULL AND {_plain_tests(team, filters, bind)} {once}
            ) AS texts {once}
        ) AS cells
        WHERE {" AND ".join(tests) or "true"} ORDER BY {order} LIMIT {bind(filters.limit + 1)}
    ) AS chosen, LATERAL ({tasks.WHOLE} WHERE id = chosen.id OFFSET 0) AS whole
    ORDER BY {order}"""


def _plain_tests(team: str, filters: Filters, bind: columns.Bound) -> str:
    tests = {
        "team = {}": team,
        "status = ANY({})": filters.status or None,
        "project = {}": filters.project,
        "queue = {}": filters.queue,
        '"user" = {}': filters.user,
        "type = {}": filters.type,
        "parent = {}": filters.parent,
        "strpos(lower(name), lower({})) > 0": filters.name,
        "tags @> {}": filters.tag or None,
    }
    return " AND ".join(test.format(bind(value)) for test, value in tests.items() if value is not None)


def _keys(cell: columns.Cell, descending: bool) -> list[_Key]:
    """In either direction: numbers, then text, then the rest."""
    rank = f"CASE WHEN {cell.number} IS NOT NULL THEN 0 WHEN {cell.word} IS NOT NULL THEN 1 ELSE 2 END"
    return [
        _Key(rank, "int", descending=False),
        _Key(f"coalesce({cell.number}, 0)", "numeric", descending),
        _Key(f"coalesce(left({columns.word(cell)}, {_SORTED_CHARACTERS}), '')", "text", descending),
    ]


def _after(keys: Sequence[_Key], place: Sequence[str], bind: columns.Bound) -> str:
    key, value = keys[0], f"{bind(place[0])}::text::{keys[0].type}"
    beyond = f"{key.sql} {'<' if key.descending else '>'} {value}"
    if len(keys) == 1:
        return beyond
    return f"({beyond} OR {key.sql} = {value} AND {_after(keys[1:], place[1:], bind)})"


def _cursor(sorts: Sequence[Sort], place: Sequence[str]) -> str:
    """It holds the values themselves, so it stays good when its task changes or is deleted."""
    if not sorts:
        return place[0]
    written = json.dumps([_fingerprint(sorts), *place], ensure_ascii=False, separators=(",", ":"))
    return base64.urlsafe_b64encode(written.encode()).decode().rstrip("=")


def _place(sorts: Sequence[Sort], cursor: int | str, length: int) -> list[str]:
    if isinstance(cursor, int) and not sorts:
        return [str(cursor)]
    try:
        fingerprint, *place = json.loads(base64.urlsafe_b64decode(f"{cursor}=="))
        if fingerprint == _fingerprint(sorts) and len(place) == length:
            return list(map(str, place))
    except (ValueError, TypeError, RecursionError):
        pass
    raise Invalid("the cursor is not from a list with this sort", "Start again with no cursor.")


def _fingerprint(sorts: Sequence[Sort]) -> int:
    return zlib.crc32(ascii(list(map(str, sorts))).encode())
