"""Copies tasks that have come to rest into `cells` and `tallies`. Migration 0007 says how those are read."""

import asyncio

from crossdock._columns import FIELDS, FIGURES, TEXT_FIELDS, Column
from crossdock_chassis.database import Database
from crossdock_scheduler.store import columns

TAG, PARENT = Column("tag", ""), Column("parent", "")
"""These have cells too, though only a filter can name them."""

_PERIOD = 2
_BATCH = 500

# Until a task has ended, its duration grows with the clock.
_AT_REST = f"""
SELECT team, array_agg(DISTINCT task) FROM (
    SELECT team, task FROM changed_tasks AS changed, LATERAL (
        SELECT FROM tasks WHERE team = changed.team AND position = changed.task AND status <> 'running'
        AND (started_at IS NULL OR ended_at IS NOT NULL) AND updated_at < now() - interval '3 seconds' OFFSET 0
    ) AS resting LIMIT {_BATCH}
) AS some_tasks GROUP BY team
"""
_CHOSEN = """
unnest($2::bigint[]) AS chosen,
LATERAL (SELECT * FROM tasks WHERE team = $1 AND position = chosen AND deleted_at IS NULL OFFSET 0) AS tasks
"""


def heading(team: str, kind: str, name: str) -> str:
    """Of three pieces of SQL that give text."""
    return f"hashtextextended({team} || ':' || {kind} || ':' || {name}, 0)"


def _cells_of(like: Column, values: str) -> str:
    """`values` gives a task's kinds, names and texts, which all have the type of the column `like`."""
    cell = columns.Cell.numbered(0)
    return f"""
    SELECT heading, position, {", ".join(key.sql for key in columns.keys(cell, descending=False))} FROM (
        SELECT {heading("$1::text", "named.kind", "named.name")} AS heading, position, {columns.typed(like, cell)}
        FROM {_CHOSEN}, LATERAL ({values} OFFSET 0) AS named (kind, name, {cell.text})
        WHERE {cell.text} IS NOT NULL OFFSET 0
    ) AS typed"""


def _fields(*names: str) -> str:
    rows = (f"('', '{name}', {columns.source(Column('', name), columns.Bound())})" for name in names)
    return f"VALUES {', '.join(rows)}"


_FIGURES = ", ".join(f"('{kind}', {place})" for place, kind in enumerate(FIGURES))
_TEXTS = f"""{_fields(*TEXT_FIELDS)}, ('{PARENT.kind}', '', parent)
    UNION ALL SELECT '{TAG.kind}', '', jsonb_array_elements_text(tags)"""
_NUMBERS = f"""{_fields(*(name for name in FIELDS if name not in TEXT_FIELDS))}
    UNION ALL SELECT kind, key, value ->> place
    FROM jsonb_each(metric_values), (VALUES {_FIGURES}) AS figures (kind, place)"""
_PARAMETERS = "SELECT 'param', key, value FROM jsonb_each_text(param_values)"

_STEPS = (
    f"""INSERT INTO cells {_cells_of(Column("", "name"), _TEXTS)}
    UNION ALL {_cells_of(Column("metric", ""), _NUMBERS)} UNION ALL {_cells_of(Column("param", ""), _PARAMETERS)}""",
    f"""INSERT INTO name_sets
    SELECT $1, hash, ARRAY(SELECT jsonb_object_keys(named)) FROM (
        SELECT DISTINCT ON (hash) hash, named FROM {_CHOSEN},
        LATERAL (VALUES (param_names, param_values), (metric_names, metric_values)) AS sets (hash, named)
        WHERE hash IS NOT NULL
    ) AS sets ON CONFLICT DO NOTHING""",
    """INSERT INTO tallies AS old
    SELECT $1, project_id, status, param_names, metric_names, sum(tasks), max(active_at) FROM tally_changes
    WHERE team = $1 AND task = ANY($2) GROUP BY project_id, status, param_names, metric_names
    ON CONFLICT (team, project_id, status, param_names, metric_names) DO UPDATE
    SET tasks = old.tasks + excluded.tasks, active_at = greatest(old.active_at, excluded.active_at)""",
    "DELETE FROM changed_tasks WHERE team = $1 AND task = ANY($2)",
)

ONE_MOMENT = """
SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off
"""
"""Begins a transaction that uses cells. Statistics know nothing of one column's, and would mislead the planner."""


async def keep(db: Database) -> None:
    while True:
        if not await _copy_some(db):
            await asyncio.sleep(_PERIOD)


async def _copy_some(db: Database) -> bool:
    """Locks no task. A change that this transaction cannot see leaves a row that it cannot delete."""
    async with db.transaction() as tx:
        await tx.execute(ONE_MOMENT)
        resting = await tx.fetch(_AT_REST)
        for team, positions in resting:
            await tx.execute("DELETE FROM cells WHERE task = ANY($1)", positions)
            for step in _STEPS:
                await tx.execute(step, team, positions)
            await tx.execute("DELETE FROM tallies WHERE team = $1 AND tasks = 0", team)
    return sum(len(positions) for _, positions in resting) > _BATCH // 10
