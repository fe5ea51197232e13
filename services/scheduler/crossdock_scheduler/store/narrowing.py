"""Finds, from `cells`, a few tasks among which a list's page must lie.

Whether a task belongs, and where, is still for the Selection to say. So a candidate too many does no harm.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from asyncpg import Record

from crossdock._columns import Column, Condition
from crossdock_chassis.database import Queries
from crossdock_scheduler.store import cells, columns
from crossdock_scheduler.store.columns import NUMBERS, SORTED_CHARACTERS, UNSORTED, WORDS, Bound
from crossdock_scheduler.store.selection import Selection

FEW = 2000
"""So many tasks are simply read. A filter that more meet fills a page soon, in whatever order."""
LONGEST_WALK = 10_000
"""Past so many cells, it may be quicker to read the tasks of the project."""

_ORDERS = ("<", "<=", ">", ">=")

_Test = Callable[[Bound], str]
"""Gives SQL that holds for some of a column's cells."""


class Candidates(NamedTuple):
    positions: list[int]
    complete: bool
    """They take in every page's tasks."""

    def sql(self, team: str, bind: Bound) -> str:
        return f"""SELECT unnest({bind(self.positions)}::bigint[])
            UNION SELECT task FROM changed_tasks WHERE team = {bind(team)}"""


class _TooFar(Exception):
    pass


async def candidates(db: Queries, wanted: Selection) -> Candidates | None:
    """None if the tasks themselves are best read. `db` must be a transaction begun with `cells.ONE_MOMENT`."""
    for column, test in _filters(wanted):
        bind = Bound()
        some = f"SELECT task FROM {_cells(wanted, column, test, bind)} LIMIT {FEW + 1}"
        positions = await db.fetchval(f"SELECT ARRAY({some})", *bind)
        if len(positions) <= FEW:
            return Candidates(positions, complete=True)
    if not wanted.sorts:
        return None
    try:
        return Candidates(await _first_in_order(db, wanted), complete=False)
    except _TooFar:
        return None


def _cells(wanted: Selection, column: Column, test: _Test, bind: Bound) -> str:
    heading = cells.heading(*(f"{bind(part)}::text" for part in (wanted.team, *column)))
    return f"cells WHERE heading = {heading} AND {test(bind)}"


def _filters(wanted: Selection) -> Iterator[tuple[Column, _Test]]:
    """For each filter, a test that the cell of every task that meets it passes. The cheap ones come first."""
    given = wanted.filters
    exact = [
        (Column("", name), value)
        for name in ("project", "queue", "user", "type")
        if (value := getattr(given, name))
    ]
    exact += [(cells.PARENT, given.parent)] if given.parent else []
    exact += [(cells.TAG, tag) for tag in given.tag[:5]]
    for column, value in exact:
        yield column, partial(_is_any, [value])
    if given.status:
        yield Column("", "status"), partial(_is_any, given.status)
    for column in dict.fromkeys(each.column for each in wanted.conditions):
        yield column, partial(_may_meet_all, wanted, column)
    if given.name:
        yield Column("", "name"), partial(_may_contain, given.name)


def _is_any(words: Sequence[str], bind: Bound) -> str:
    sorted_as = (
        f"SELECT left(lower(given), {SORTED_CHARACTERS}) FROM unnest({bind(list(words))}::text[]) AS given"
    )
    return f"rank = {WORDS} AND number = 0 AND word = ANY(ARRAY({sorted_as}))"


def _may_contain(part: str, bind: Bound) -> str:
    return f"(strpos(word, lower({bind(part)}::text)) > 0 OR octet_length(word) >= {SORTED_CHARACTERS})"


def _may_meet_all(wanted: Selection, column: Column, bind: Bound) -> str:
    return (
        " AND ".join(_may_hold(each, bind) for each in wanted.conditions if each.column == column) or "true"
    )


def _may_hold(condition: Condition, bind: Bound) -> str:
    column, operator, value, _ = condition
    if operator in ("", "!="):
        return "true"
    if (number := columns.compared_number(condition)) is not None:
        return f"rank = {NUMBERS} AND number {operator} {bind(str(number))}::text::numeric"
    if operator == "~" and not column.kind:
        return _may_contain(value, bind)
    if operator != "=":
        return "true"
    if not column.kind:
        return _is_any([value], bind)
    if column.kind != "param":
        return f"rank = {UNSORTED}"  # Only NaN is compared as text.
    is_word = not columns.is_number(value.lower()) and value.lower() not in ("nan", "none")
    return _is_any([value], bind) if is_word and value.isascii() else "true"


async def _first_in_order(db: Queries, wanted: Selection) -> list[int]:
    """Walks the first sort's column from the cursor, until it has a page of tasks and those that tie with its last."""
    needed, place = wanted.filters.limit + 1, wanted.place
    found: list[Record] = []
    tied: list[Record] = []
    for rank in (NUMBERS, WORDS):
        if place and place[0] > str(rank):
            continue
        beyond = place[:3] if place and place[0] == str(rank) else None
        if beyond:
            tied += await _ties(db, wanted, beyond)
        way, sign = ("DESC", "<") if wanted.sorts[0].descending else ("ASC", ">")
        test = partial(_compared, sign, beyond) if beyond else partial(_ranked, rank)
        found += await _walk(db, wanted, test, f"number {way}, word {way}", needed - len(found))
        if len(found) == needed:
            tied += await _ties(db, wanted, [str(found[-1][key]) for key in ("rank", "number", "word")])
            return [row["task"] for row in found + tied]
    return [row["task"] for row in found + tied] + await _newest_unsorted(db, wanted, needed)


def _ranked(rank: int, _: Bound) -> str:
    return f"rank = {rank}"


def _compared(sign: str, value: Sequence[str], bind: Bound) -> str:
    rank, number, word = (f"{bind(part)}::text" for part in value)
    return f"rank = {rank}::int AND (number, word) {sign} ({number}::numeric, {word})"


async def _ties(db: Queries, wanted: Selection, value: Sequence[str]) -> list[Record]:
    """The newest that have this value, or all of them where a further sort decides."""
    alone = len(wanted.sorts) == 1
    before = wanted.place[-1] if alone and wanted.place and wanted.place[:3] == value else None

    def test(bind: Bound) -> str:
        return _compared("=", value, bind) + (f" AND task < {bind(before)}::text::bigint" if before else "")

    return await _walk(db, wanted, test, "task DESC", wanted.filters.limit + 1 if alone else LONGEST_WALK)


async def _walk(db: Queries, wanted: Selection, test: _Test, order: str, most: int) -> list[Record]:
    """The first cells that pass the test and are of tasks in the list. A changed task's may be out of date."""
    bind, column = Bound(), wanted.sorts[0].column
    rows = await db.fetch(
        f"""SELECT * FROM (
            SELECT task, rank, number, word, row_number() OVER (ORDER BY {order}) AS step
            FROM {_cells(wanted, column, test, bind)} AND {_may_meet_all(wanted, column, bind)}
            ORDER BY {order} LIMIT {LONGEST_WALK}
        ) AS walked
        WHERE step = {LONGEST_WALK}
            OR NOT EXISTS (SELECT FROM changed_tasks WHERE team = {bind(wanted.team)} AND task = walked.task OFFSET 0)
            AND EXISTS ({wanted.matching(bind, "SELECT walked.task")})
        ORDER BY {order} LIMIT {bind(most)}""",
        *bind,
    )
    if rows and rows[-1]["step"] == LONGEST_WALK:
        raise _TooFar
    return rows


async def _newest_unsorted(db: Queries, wanted: Selection, most: int) -> list[int]:
    """Those with no place in the first sort, which come last."""
    if any(each.column == wanted.sorts[0].column and each.operator in _ORDERS for each in wanted.conditions):
        return []
    if len(wanted.sorts) > 1:
        raise _TooFar
    bind = Bound()
    at_cursor = wanted.place and wanted.place[0] == str(UNSORTED)
    before = f"AND position < {bind(wanted.place[-1])}::text::bigint" if wanted.place and at_cursor else ""
    rows = await db.fetch(
        f"""SELECT position FROM ({wanted.matching(bind, fenced=False)}) AS matching
        WHERE key0 = {UNSORTED} {before} ORDER BY position DESC LIMIT {bind(most)}""",
        *bind,
    )
    return [row["position"] for row in rows]
