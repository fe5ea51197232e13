"""A task's console: runs of lines, numbered as they arrive."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from crossdock._tracking.records import Lines
from crossdock_chassis.database import Queries, Transaction
from crossdock_metrics_ingest.batch import Line, lines_of
from crossdock_proto.metrics import ConsoleLine

_RUN_BYTES = 64 * 1024
_LINE_OVERHEAD = 32
"""Counted for each line beside its text, so that empty lines too have a limit."""
_PAGE_BYTES = 512 * 1024
_PAGE_RUNS = 1000

_ADD = """
WITH task AS (
    UPDATE tasks SET console_lines = console_lines + cardinality($7::text[]), console_bytes = console_bytes + $2::int
    WHERE key = $1 RETURNING console_lines, console_bytes
)
INSERT INTO console (task, last_line, last_byte, bytes, attempt, node, times, streams, texts, ends)
SELECT $1, console_lines, console_bytes, $2, $3, $4, $5, $6, $7, $8 FROM task
"""
# Looks at no more than the oldest runs, and at more than one batch can add.
_TRIM = """
DELETE FROM console WHERE task = $1 AND last_line = ANY (ARRAY(
    SELECT last_line FROM (
        SELECT last_line, last_byte FROM console WHERE task = $1 ORDER BY last_line LIMIT 2000
    ) AS oldest WHERE last_byte <= $2))
"""
_RUNS = """
SELECT last_line, attempt, node, times, streams, texts, ends FROM (
    SELECT *, sum(bytes) OVER (ORDER BY last_line) - bytes AS before FROM console
    WHERE task = $1 AND last_line > $2 AND last_line <= $3 AND ($4::int IS NULL OR attempt = $4)
    ORDER BY last_line LIMIT $5
) AS runs WHERE before < $6 ORDER BY last_line
"""
_TAIL_OF_ATTEMPT = """
SELECT last_line - ($3 - later) FROM (
    SELECT last_line, cardinality(ends) AS lines,
           sum(cardinality(ends)) OVER (ORDER BY last_line DESC) - cardinality(ends) AS later
    FROM console WHERE task = $1 AND attempt = $2
) AS runs WHERE later + lines >= $3 ORDER BY last_line DESC LIMIT 1
"""


class Reading(NamedTuple):
    lines: list[ConsoleLine]
    after: int
    total: int


def watch_key(task_id: str) -> str:
    return f"console:{task_id}"


async def add(
    tx: Transaction, task: int, attempt: int, node: int, records: Iterable[Lines], keep: int
) -> None:
    """Past `keep` bytes the oldest lines go, since the last are those that tell how a task ended."""
    for size, run in _runs(records):
        await tx.execute(_ADD, task, size, attempt, node, *zip(*run, strict=True))
    excess = await tx.fetchval("SELECT console_bytes FROM tasks WHERE key = $1", task) - keep
    if excess > 0:
        await tx.execute(_TRIM, task, excess)


async def read(
    db: Queries, team: str, task_id: str, after: int, tail: int | None, attempt: int | None
) -> Reading:
    row = await db.fetchrow("SELECT key, console_lines FROM tasks WHERE team = $1 AND id = $2", team, task_id)
    if row is None:
        return Reading([], after, 0)
    task, total = row
    if tail is not None:
        start = total - tail if attempt is None else await db.fetchval(_TAIL_OF_ATTEMPT, task, attempt, tail)
        after = max(after, start or 0)
    lines = []
    for run in await db.fetch(_RUNS, task, after, total, attempt, _PAGE_RUNS, _PAGE_BYTES):
        columns = zip(run["times"], run["streams"], run["texts"], run["ends"], strict=True)
        origin = {"attempt": run["attempt"], "node": run["node"]}
        lines += [
            ConsoleLine(number=number, stream=stream, time=time, text=text, end=end, **origin)
            for number, (time, stream, text, end) in enumerate(
                columns, run["last_line"] - len(run["ends"]) + 1
            )
            if number > after
        ]
    return Reading(lines, lines[-1].number if lines else max(after, total), total)


def _runs(records: Iterable[Lines]) -> Iterator[tuple[int, list[Line]]]:
    run: list[Line] = []
    size = 0
    for record in records:
        for line in lines_of(record):
            run.append(line)
            size += len(line.text.encode()) + _LINE_OVERHEAD
            if size >= _RUN_BYTES:
                yield size, run
                run, size = [], 0
    if run:
        yield size, run
