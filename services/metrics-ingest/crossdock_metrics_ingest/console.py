"""Stores a task's console: runs of lines, numbered as they arrive."""

from collections.abc import Iterable, Iterator

from crossdock._tracking.records import Lines
from crossdock_chassis.database import Transaction
from crossdock_metrics_ingest.batch import Line, lines_of
from crossdock_metrics_ingest.console_search import vocabulary

_RUN_BYTES = 64 * 1024
_LINE_OVERHEAD = 32
"""Counted for each line beside its text, so that empty lines too have a limit."""

_ADD = """
WITH task AS (
    UPDATE tasks SET console_lines = console_lines + cardinality($8::text[]), console_bytes = console_bytes + $2::int,
                     console_empty = false
    WHERE key = $1 RETURNING console_lines, console_bytes
)
INSERT INTO console (task, last_line, last_byte, bytes, attempt, node, nodes, times, streams, texts, ends,
                     vocabulary, stream_names)
SELECT $1, console_lines, console_bytes, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11 FROM task
"""
# Looks at no more than the oldest runs, and at more than one batch can add.
_TRIM = """
DELETE FROM console WHERE task = $1 AND last_line = ANY (ARRAY(
    SELECT last_line FROM (
        SELECT last_line, last_byte FROM console WHERE task = $1 ORDER BY last_line LIMIT 2000
    ) AS oldest WHERE last_byte <= $2))
"""


def watch_key(task_id: str) -> str:
    return f"console:{task_id}"


def add(
    tx: Transaction,
    task: int,
    attempt: int,
    node: int,
    nodes: int,
    records: Iterable[Lines],
    *,
    total: int,
    keep: int,
) -> None:
    """`total` is the bytes that it has had. Past `keep` the oldest lines go, since the last tell how it ended."""
    for size, run in _runs(records):
        times, streams, texts, ends = zip(*run, strict=True)
        lines = times, streams, texts, ends, vocabulary(texts, ends), sorted(set(streams))
        tx.defer(task, _ADD, task, size, attempt, node, nodes, *lines)
        total += size
    if total > keep:
        tx.defer(task, _TRIM, task, total - keep)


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
