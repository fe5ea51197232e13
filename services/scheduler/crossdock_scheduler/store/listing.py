"""Lists of tasks, whole or as the rows of a table: filtered, sorted and in pages."""

from collections.abc import Mapping

from asyncpg import Record
from pydantic import Field

from crossdock import _columns, errors
from crossdock._columns import FIGURES, Column
from crossdock_chassis.database import Database, Queries
from crossdock_chassis.problems import Invalid
from crossdock_proto.base import Line, Page
from crossdock_proto.rows import TaskRow, TaskRows
from crossdock_proto.tasks import Task
from crossdock_scheduler.store import cells, columns, narrowing, tallies, tasks
from crossdock_scheduler.store.columns import Bound
from crossdock_scheduler.store.narrowing import Candidates
from crossdock_scheduler.store.selection import Filters, Selection

_SHOWN_CHARACTERS = 256
_TALLIED = {"project", "status", "sort", "limit", "cursor", "column"}
"""Filters that tallies can count by, and what filters nothing."""
_ROW = """
id, name, project, type, "user", tags, system_tags, parent, priority, status, reason, stage, queue,
failure ->> 'cause' AS failure_cause, metrics -> 'last_iteration' AS last_iteration,
created_at, updated_at, enqueued_at, started_at, ended_at
"""


class RowFilters(Filters):
    column: list[Line] = Field(
        default_factory=list,
        max_length=100,
        description="Metrics and parameters to give with each row, such as `min:loss/eval` or `param:Args/lr`.",
    )


async def page(db: Database, team: str, filters: Filters) -> Page[Task]:
    wanted = Selection(team, filters)
    async with db.transaction() as tx:
        await tx.execute(cells.ONE_MOMENT)
        among = await narrowing.candidates(tx, wanted)
        rows, cursor = await read(tx, wanted, among, tasks.WHOLE, Bound())
    return Page(items=list(map(tasks.whole, rows)), next_cursor=cursor)


async def table(db: Database, team: str, filters: RowFilters) -> TaskRows:
    wanted, bind = Selection(team, filters), Bound()
    shown = {written: _shown_column(written) for written in filters.column}
    texts = ", ".join(_text(each, bind) for each in shown.values())
    async with db.transaction() as tx:
        await tx.execute(cells.ONE_MOMENT)
        among = await narrowing.candidates(tx, wanted)
        selected = f"SELECT {_ROW}, ARRAY[{texts}]::text[] AS texts FROM tasks"
        rows, cursor = await read(tx, wanted, among, selected, bind)
        is_all = cursor is None and filters.cursor is None
        total = len(rows) if is_all else await _count(tx, wanted, among)
    return TaskRows(items=[_row(row, shown) for row in rows], next_cursor=cursor, total=total)


async def read(
    db: Queries, wanted: Selection, among: Candidates | None, selected: str, bind: Bound
) -> tuple[list[Record], str | None]:
    """What `selected` gives for each task of the page, and the next page's cursor."""
    limit, keys = wanted.filters.limit, range(len(wanted.keys))
    matching = wanted.matching(bind, among.sql(wanted.team, bind) if among else None)
    rows = await db.fetch(
        f"""SELECT selected.*, ARRAY[{", ".join(f"key{number}::text" for number in keys)}] AS place
        FROM ({matching} ORDER BY {wanted.order} LIMIT {bind(limit + 1)}) AS chosen,
        LATERAL ({selected} WHERE id = chosen.id OFFSET 0) AS selected ORDER BY {wanted.order}""",
        *bind,
    )
    return rows[:limit], wanted.cursor(rows[limit - 1]["place"]) if len(rows) > limit else None


async def _count(db: Queries, wanted: Selection, among: Candidates | None) -> int | None:
    if {name for name, value in wanted.filters if value} <= _TALLIED:
        return await tallies.count(db, wanted.team, wanted.filters.project, wanted.filters.status)
    if among is None or not among.complete:
        return None
    bind = Bound()
    matching = wanted.matching(bind, among.sql(wanted.team, bind), from_start=True)
    return int(await db.fetchval(f"SELECT count(*) FROM ({matching}) AS matching", *bind))


def _shown_column(written: str) -> Column:
    try:
        column = _columns.read_column(written)
    except errors.Invalid as error:
        raise Invalid(error.message, error.remedy) from None
    if not column.kind:
        raise Invalid(
            f'the column "{written[:100]}" is neither a metric nor a parameter',
            "Write param:SECTION/NAME, metric:NAME, min:NAME or max:NAME. A row has a task's fields anyway.",
        )
    return column


def _text(column: Column, bind: Bound) -> str:
    whole = columns.source(column, bind)
    return whole if column.kind in FIGURES else f"left({whole}, {_SHOWN_CHARACTERS})"


def _row(row: Record, shown: Mapping[str, Column]) -> TaskRow:
    metrics: dict[str, float | str] = {}
    parameters: dict[str, str] = {}
    for (written, column), text in zip(shown.items(), row["texts"], strict=True):
        if text is not None and column.kind in FIGURES:
            metrics[written] = text if text in ("NaN", "Infinity", "-Infinity") else float(text)
        elif text is not None:
            parameters[written] = text
    return TaskRow.read({**row, "metrics": metrics, "parameters": parameters})
