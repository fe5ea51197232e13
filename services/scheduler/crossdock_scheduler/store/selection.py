"""Which tasks a list asks for and in what order, as SQL over `tasks`. Also its cursors."""

import base64
import json
import zlib
from collections.abc import Sequence

from pydantic import BaseModel, Field

from crossdock import _columns, errors
from crossdock_chassis import paging
from crossdock_chassis.problems import Invalid
from crossdock_proto.base import Id, Line, Name
from crossdock_proto.tasks import TaskStatus, TaskType
from crossdock_scheduler.store import columns
from crossdock_scheduler.store.columns import Bound, Key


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
    cursor: paging.Position | str | None = Field(
        None, union_mode="left_to_right", description="The `next_cursor` of the page before."
    )


class Selection:
    def __init__(self, team: str, filters: Filters) -> None:
        self.team, self.filters = team, filters
        try:
            self.sorts = [_columns.read_sort(each) for each in filters.sort]
            self.conditions = [_columns.read_condition(each) for each in filters.where]
        except errors.Invalid as error:
            raise Invalid(error.message, error.remedy) from None
        used = dict.fromkeys(
            [*(each.column for each in self.sorts), *(each.column for each in self.conditions)]
        )
        self._cells = {column: columns.Cell.numbered(number) for number, column in enumerate(used)}
        self.keys = [key for column, down in self.sorts for key in columns.keys(self._cells[column], down)]
        self.keys.append(Key("position", "bigint", descending=True))
        self.place = None if filters.cursor is None else self._read_cursor(filters.cursor)
        """The keys of the last task of the page before."""

    @property
    def order(self) -> str:
        return ", ".join(f"key{number}{' DESC' * key.descending}" for number, key in enumerate(self.keys))

    def matching(
        self, bind: Bound, among: str | None = None, *, from_start: bool = False, fenced: bool = True
    ) -> str:
        """Selects `id`, `position` and `key0` onwards, in no order. `among` is SQL that gives positions.

        If `fenced`, each value that is sorted by is unpacked once a task, but no index can end the search early.
        """
        sources = [f"{columns.source(column, bind)} AS {cell.text}" for column, cell in self._cells.items()]
        typed = [columns.typed(column, cell) for column, cell in self._cells.items()]
        tests = [columns.holds(each, self._cells[each.column], bind) for each in self.conditions]
        if self.place and not from_start:
            tests.append(_after(self.keys, self.place, bind))
        team, tasks = bind(self.team), "tasks"
        if among:
            tasks = f"""({among}) AS candidates (candidate),
                LATERAL (SELECT * FROM tasks WHERE team = {team} AND position = candidate OFFSET 0) AS tasks"""
        once = "OFFSET 0" if fenced and self.sorts else ""
        return f"""
        SELECT id, position, {", ".join(f"{key.sql} AS key{number}" for number, key in enumerate(self.keys))}
        FROM (
            SELECT {", ".join(["id", "position", *typed])} FROM (
                SELECT {", ".join(["id", "position", *sources])} FROM {tasks}
                WHERE {" AND ".join(self._plain_tests(team, bind))} {once}
            ) AS texts {once}
        ) AS cells
        WHERE {" AND ".join(tests) or "true"}"""

    def cursor(self, place: Sequence[str]) -> str:
        """It holds the values themselves, so it stays good when its task changes or is deleted."""
        if not self.sorts:
            return place[0]
        written = json.dumps([self._fingerprint(), *place], ensure_ascii=False, separators=(",", ":"))
        return base64.urlsafe_b64encode(written.encode()).decode().rstrip("=")

    def _plain_tests(self, team: str, bind: Bound) -> list[str]:
        filters = self.filters
        tests = {
            "status = ANY({})": filters.status or None,
            f"project_id = (SELECT id FROM projects WHERE team = {team} AND name = {{}})": filters.project,
            "queue = {}": filters.queue,
            '"user" = {}': filters.user,
            "type = {}": filters.type,
            "parent = {}": filters.parent,
            "strpos(lower(name), lower({})) > 0": filters.name,
            "tags @> {}": filters.tag or None,
        }
        asked = [test.format(bind(value)) for test, value in tests.items() if value is not None]
        return [f"team = {team}", "deleted_at IS NULL", *asked]

    def _read_cursor(self, cursor: int | str) -> list[str]:
        if isinstance(cursor, int) and not self.sorts:
            return [str(cursor)]
        try:
            fingerprint, *place = json.loads(base64.urlsafe_b64decode(f"{cursor}=="))
            if fingerprint == self._fingerprint() and len(place) == len(self.keys):
                return list(map(str, place))
        except (ValueError, TypeError, RecursionError):
            pass
        raise Invalid("the cursor is not from a list with this sort", "Start again with no cursor.")

    def _fingerprint(self) -> int:
        return zlib.crc32(ascii(list(map(str, self.sorts))).encode())


def _after(keys: Sequence[Key], place: Sequence[str], bind: Bound) -> str:
    key, value = keys[0], f"{bind(place[0])}::text::{keys[0].type}"
    beyond = f"{key.sql} {'<' if key.descending else '>'} {value}"
    if len(keys) == 1:
        return beyond
    return f"({beyond} OR {key.sql} = {value} AND {_after(keys[1:], place[1:], bind)})"
