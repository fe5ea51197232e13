"""Stores plots as their pieces arrive, and keeps a task's within their limits."""

import asyncio
from collections.abc import Iterable, Sequence
from datetime import timedelta

from asyncpg import Record

from crossdock._limits import in_units
from crossdock._tracking.records import Lines, PlotPiece, piece_count
from crossdock_chassis.database import Database, Transaction
from crossdock_proto.base import now

_UNFINISHED_FOR = timedelta(days=30)
_SWEEP_PERIOD = 3600

_BEGIN = """
INSERT INTO plots (task, attempt, node, id, kind, format, title, series, iteration, time, size, missing)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) ON CONFLICT (task, id) DO NOTHING RETURNING cost
"""
# A piece counts only if it is new, and agrees with the first on the plot's size.
_ADD_PIECE = """
WITH piece AS (
    INSERT INTO plot_pieces SELECT position, $4, $5 FROM plots WHERE task = $1 AND id = $2 AND size = $3
    ON CONFLICT DO NOTHING RETURNING plot
)
UPDATE plots SET missing = missing - 1 WHERE position = (SELECT plot FROM piece) RETURNING id, missing
"""
_KEEP_LATEST = """
DELETE FROM plots WHERE position = ANY (ARRAY(
    SELECT position FROM plots WHERE task = $1 AND kind = $2 AND title = $3 AND series = $4 AND missing = 0 {}
    ORDER BY attempt DESC, time DESC, position DESC OFFSET {})) RETURNING cost
"""
_REPLACE = _KEEP_LATEST.format("AND iteration = $5", 1)
_FORGET = _KEEP_LATEST.format("", "$5")
_COUNT = "UPDATE tasks SET plot_bytes = plot_bytes + $2 WHERE key = $1 RETURNING plot_bytes"
_DROP_OLDEST = """
DELETE FROM plots WHERE position = ANY (ARRAY(
    SELECT position FROM (
        SELECT position, sum(cost) OVER (ORDER BY position) - cost AS before FROM plots
        WHERE task = $1 ORDER BY position LIMIT 1000
    ) AS oldest WHERE before < $2::bigint)) RETURNING cost
"""
_OVERFLOW = "UPDATE tasks SET plots_overflowed = true WHERE key = $1 AND NOT plots_overflowed RETURNING true"
_WITH_UNFINISHED = "SELECT DISTINCT task FROM plots WHERE missing > 0 AND begun_at < $1"
_DROP_UNFINISHED = "DELETE FROM plots WHERE task = $1 AND missing > 0 AND begun_at < $2 RETURNING cost"


async def add(
    tx: Transaction, task: int, attempt: int, node: int, pieces: Sequence[PlotPiece], keep: int
) -> list[Lines]:
    """Past `keep` bytes the oldest plots go. Returns what the console should say."""
    plots = {piece.id: piece for piece in pieces}
    begun = await tx.fetchmany(_BEGIN, [(task, attempt, node, *_described(plot)) for plot in plots.values()])
    stored = await tx.fetchmany(
        _ADD_PIECE, [(task, one.id, one.size, one.number, one.data) for one in pieces]
    )
    dropped = await _supersede(tx, task, [plots[plot_id] for plot_id, missing in stored if not missing])
    total = await tx.fetchval(_COUNT, task, _cost(begun) - _cost(dropped))
    if total <= keep:
        return []
    while total > keep and (dropped := await tx.fetch(_DROP_OLDEST, task, total - keep)):
        total = await tx.fetchval(_COUNT, task, -_cost(dropped))
    if not await tx.fetchval(_OVERFLOW, task):
        return []
    text = f"A task's tables, figures, images and media can take {in_units(keep)}; the oldest now make room."
    return [Lines("crossdock", text, "\n", int(now().timestamp() * 1000))]


async def drop_unfinished(database: Database) -> None:
    """Those whose writer was killed between two pieces."""
    before = now() - _UNFINISHED_FOR
    for row in await database.fetch(_WITH_UNFINISHED, before):
        async with database.transaction() as tx:
            # A batch too takes the task's row before its plots.
            await tx.execute("SELECT FROM tasks WHERE key = $1 FOR NO KEY UPDATE", row["task"])
            await tx.execute(
                _COUNT, row["task"], -_cost(await tx.fetch(_DROP_UNFINISHED, row["task"], before))
            )


async def keep_dropping_unfinished(database: Database) -> None:
    while True:
        await drop_unfinished(database)
        await asyncio.sleep(_SWEEP_PERIOD)


async def _supersede(tx: Transaction, task: int, finished: list[PlotPiece]) -> list[Record]:
    """Deletes what these replace, and what they push out of their series' history."""
    places = {(task, plot.kind, plot.title, plot.series, plot.iteration) for plot in finished}
    histories = {(task, plot.kind, plot.title, plot.series): plot.history for plot in finished}
    bounded = [(*series, history) for series, history in histories.items() if history > 0]
    dropped = await tx.fetchmany(_REPLACE, list(places)) if places else []
    return dropped + (await tx.fetchmany(_FORGET, bounded) if bounded else [])


def _described(plot: PlotPiece) -> tuple[object, ...]:
    place = plot.title, plot.series, plot.iteration
    return plot.id, plot.kind, plot.format, *place, plot.time, plot.size, piece_count(plot.size)


def _cost(rows: Iterable[Record]) -> int:
    return sum(row["cost"] for row in rows)
