"""Reads a task's console in pages, each for a bounded amount of work."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from asyncpg import Record

from crossdock_chassis.database import Queries
from crossdock_metrics_ingest.console_search import REACH, Entry, Search

_READ_BYTES = 512 * 1024
_READ_RUNS = 1000
_MOST_READS = 32
"""For one page, of which few lines are wanted."""
_FULL_PAGE = _READ_BYTES // 2
_ENTRY_BYTES = 32

_HEAD = """
SELECT key, console_lines, expired_at, expired_lines, expired_attempt, coalesce(
    nullif(expired_lines, 0),
    (SELECT last_line - cardinality(ends) + 1 FROM console WHERE task = key ORDER BY last_line LIMIT 1), 1
) AS first
FROM tasks WHERE team = $1 AND id = $2
"""
_WANTED = """(
($2::int IS NULL OR attempt = $2) AND ($3::int IS NULL OR node = $3) AND coalesce($4 = ANY(stream_names), true)
)"""
_RUN_END = "SELECT min(last_line) FROM console WHERE task = $1 AND last_line >= $2"
# A run of another attempt, node or stream, or one that lacks any of the words $8, comes without its lines. It tells
# how far the read has looked.
_RUNS = f"""
SELECT last_line, attempt, node, nodes, wanted, {_WANTED} AND NOT wanted AS lacks_words,
       CASE WHEN wanted THEN times END AS times, CASE WHEN wanted THEN streams END AS streams,
       CASE WHEN wanted THEN texts END AS texts, CASE WHEN wanted THEN ends END AS ends
FROM (
    SELECT *, sum(bytes) FILTER (WHERE wanted) OVER (
        ORDER BY last_line {{order}} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
    FROM (
        SELECT last_line, attempt, node, nodes, bytes, times, streams, texts, ends, stream_names,
        {_WANTED} AND NOT EXISTS (
            SELECT FROM unnest($8::bytea[]) AS word WHERE position(word IN vocabulary) = 0
        ) AS wanted
        FROM console WHERE task = $1 AND last_line > $5 AND last_line <= $6
        ORDER BY last_line {{order}} LIMIT {_READ_RUNS}
    ) AS judged
) AS runs WHERE coalesce(before, 0) < $7 ORDER BY last_line
"""
_FIRST_RUNS, _LAST_RUNS = _RUNS.format(order="ASC"), _RUNS.format(order="DESC")
# Lines past $6 are left out. The run that ends at $7 has it.
_TAIL = f"""
SELECT least(last_line, $6) AS end_line, streams, $5 - (reached - lines) AS needed FROM (
    SELECT *, sum(lines) OVER (ORDER BY last_line DESC) AS reached FROM (
        SELECT last_line, kept AS streams,
               cardinality(kept) - CASE WHEN $4::text IS NULL THEN 0
                                        ELSE cardinality(array_remove(kept, $4)) END AS lines
        FROM console, LATERAL (SELECT streams[:cardinality(streams) - greatest(last_line - $6, 0)]) AS cut (kept)
        WHERE task = $1 AND {_WANTED} AND last_line <= $7
    ) AS counted
) AS runs WHERE reached >= $5 ORDER BY last_line DESC LIMIT 1
"""


@dataclass(frozen=True)
class Selection:
    team: str
    task_id: str
    attempt: int | None = None
    node: int | None = None
    stream: str | None = None
    search: str | None = None
    ignore_case: bool = False
    before: int | None = None


class Reading(NamedTuple):
    lines: list[Entry]
    after: int
    total: int
    first: int = 1
    expired_at: datetime | None = None


class _End(NamedTuple):
    """The last line to look at, and the last of the run that has it."""

    line: int
    run: int


def last_wanted(wanted: Selection, total: int) -> int:
    return total if wanted.before is None else min(total, wanted.before - 1)


async def read(
    db: Queries, wanted: Selection, after: int, tail: int | None = None, limit: int | None = None
) -> Reading:
    head = await db.fetchrow(_HEAD, wanted.team, wanted.task_id)
    if head is None:
        return Reading([], after, 0)
    task, total = head["key"], head["console_lines"]
    last = last_wanted(wanted, total)
    end = _End(last, total if last == total else await db.fetchval(_RUN_END, task, last) or total)
    if tail is not None:
        after = max(after, await _before_tail(db, task, end, wanted, tail))
    lines = [_expiry_notice(head)] if after < head["expired_lines"] else []
    after = max(after, head["expired_lines"])
    if after < last:
        scan = _Scan(wanted, after, last, limit)
        await scan.fill(db, task, end.run)
        lines, after = lines + scan.lines, scan.after
    return Reading(lines, after, total, head["first"], head["expired_at"])


class _Scan:
    """Gathers a page from the entries that follow `after`, and moves that on."""

    def __init__(self, wanted: Selection, after: int, last: int, limit: int | None) -> None:
        self.lines: list[Entry] = []
        self.after = after
        self._wanted, self._last, self._limit = wanted, last, limit or math.inf
        self._search = None if wanted.search is None else Search(wanted.search, wanted.ignore_case)
        self._size = 0

    async def fill(self, db: Queries, task: int, last_run: int) -> None:
        origin = task, self._wanted.attempt, self._wanted.node, self._wanted.stream
        if self._search and self.after:  # Learns of the lines that are under way where the page begins.
            self._take(await db.fetch(_LAST_RUNS, *origin, 0, self.after, REACH, []))
        by_words = True
        for _ in range(_MOST_READS):
            words = self._search.words if self._search and by_words else []
            runs = await db.fetch(_FIRST_RUNS, *origin, self.after, last_run, _READ_BYTES, words)
            by_words = self._take(runs)
            if not runs:
                self.after = self._last
            if self._is_done() or self._size >= _FULL_PAGE:
                return

    def _is_done(self) -> bool:
        return self.after >= self._last or len(self.lines) >= self._limit

    def _take(self, runs: list[Record]) -> bool:
        """False if it stopped at a run that came without its lines, though a line goes on in it."""
        search = self._search
        for run in runs:
            writer = run["attempt"], run["node"]
            if search and run["lacks_words"] and search.has_open_line(*writer):
                return False
            if run["wanted"] and not (search and search.can_skip(*writer, run["texts"], run["ends"])):
                self._take_entries(run)
            if not self._is_done():
                self.after = max(self.after, min(run["last_line"], self._last))
            if self._is_done():
                break
        return True

    def _take_entries(self, run: Record) -> None:
        for entry in _entries(run, self._wanted.stream):
            if entry["number"] > self._last:
                return
            found = self._search.take(entry) if self._search else [entry]
            if found and entry["number"] > self.after:
                self.lines += found
                self.after = entry["number"]
                self._size += sum(len(each["text"]) + _ENTRY_BYTES for each in found)
                if self._is_done():
                    return


def _entries(run: Record, wanted: str | None) -> Iterator[Entry]:
    origin = {"attempt": run["attempt"], "node": run["node"], "nodes": run["nodes"]}
    columns = zip(run["times"], run["streams"], run["texts"], run["ends"], strict=True)
    for number, (time, stream, text, end) in enumerate(columns, run["last_line"] - len(run["ends"]) + 1):
        if wanted in (None, stream):
            yield {"number": number, "stream": stream, "time": time, "text": text, "end": end, **origin}


async def _before_tail(db: Queries, task: int, end: _End, wanted: Selection, tail: int) -> int:
    """The number after which come the last `tail` lines of the attempt, node and stream."""
    filters = wanted.attempt, wanted.node, wanted.stream
    if not tail or filters == (None, None, None):
        return end.line - tail
    run = await db.fetchrow(_TAIL, task, *filters, tail, *end)
    if run is None:
        return 0
    numbered = enumerate(run["streams"], run["end_line"] - len(run["streams"]))
    return [before for before, stream in numbered if wanted.stream in (None, stream)][-int(run["needed"])]


def _expiry_notice(head: Record) -> Entry:
    """Given whatever was asked for, since any of the lines that went might have matched."""
    moment, count = head["expired_at"], head["expired_lines"]
    return {
        "number": count,
        "attempt": head["expired_attempt"],
        "node": 0,
        "stream": "crossdock",
        "time": int(moment.timestamp() * 1000),
        "text": f"The console up to line {count:,} expired on {moment:%Y-%m-%d}: "
        "this installation keeps it for a limited time after a task's end.",
        "end": "\n",
    }
