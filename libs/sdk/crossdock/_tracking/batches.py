"""Cuts what the writers have put in a spool folder into numbered batches."""

from __future__ import annotations

import json
import os
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from crossdock._tracking.records import MAX_PAYLOAD, scan
from crossdock._tracking.spool import SUFFIX, spools_of

BATCH_BYTES = 960 * 1024
"""Before compression. Under the megabyte that a proxy often takes by default."""
_ROOM_FOR_A_RECORD = MAX_PAYLOAD + 1024
_LEDGER = "batches1.json"
_FARTHEST = 2**40


class Batch(NamedTuple):
    number: int
    body: bytes
    more: bool
    """More was waiting than fitted."""


class Batches:
    """A folder has one of these at a time.

    The ledger says which bytes the latest batch holds, and is written before that batch is sent. Whoever takes
    the folder over sends those bytes again under the same number, and so neither loses nor repeats any.
    """

    def __init__(self, folder: Path) -> None:
        self.source = os.urandom(16).hex()
        """Names this run of numbers."""
        self._folder = folder
        self._number = 0
        self._spans: dict[str, tuple[int, int]] = {}
        """For each segment, the part that is in the latest batch. All before it is in earlier ones."""
        self._spent: list[str] = []

    def resume(self) -> Batch | None:
        """The batch that an earlier shipper may have left unsent."""
        try:
            ledger = json.loads((self._folder / _LEDGER).read_bytes())
            spans = {name: (int(start), int(end)) for name, (start, end) in ledger["spans"].items()}
            source, number = ledger["source"], int(ledger["number"])
            sound = re.fullmatch("[0-9a-f]{32}", source) and 0 <= number < _FARTHEST
        except (
            FileNotFoundError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            OverflowError,
            RecursionError,
        ):
            return None
        # With a damaged one some records go twice. Believed, it would have every later batch refused.
        if not sound or not all(_is_span(name, *span) for name, span in spans.items()):
            return None
        self.source, self._number, self._spans = source, number, spans
        parts = [self._read(name, start, end - start) for name, (start, end) in spans.items()]
        return self._batch([record for part in parts for record in scan(part, whole=True).records], more=True)

    def cut(self, *, ending: bool) -> Batch | None:
        """The next batch. When `ending` there is one even if it is empty, and writers count as done."""
        sizes = self._sizes()
        latest = {name.split(".")[0]: name for name in sizes}
        records: list[bytes] = []
        spans, spent, room, more = {}, [], BATCH_BYTES, False
        for name, size in sizes.items():
            start = end = self._spans.get(name, (0, 0))[1]
            done = ending or latest[name.split(".")[0]] != name
            if size > start and not more:
                more = size - start > room
                found = scan(self._read(name, start, min(size - start, room)), whole=done and not more)
                records += found.records
                end, room = start + found.consumed, room - found.consumed
            spans[name] = (start, end)
            if done and end >= size:
                spent.append(name)
        for spool in spools_of(self._folder):
            if spool.behind and not more:
                unwritten = spool.take_unwritten(room)
                records += unwritten
                room -= sum(map(len, unwritten))
                more = spool.behind and room < _ROOM_FOR_A_RECORD
        if not (records or ending or more or spent):
            return None
        self._number, self._spans, self._spent = self._number + 1, spans, spent
        self._write_ledger()
        return self._batch(records, more)

    def drop(self) -> None:
        """The latest batch is stored: delete the segments that hold nothing more."""
        for name in self._spent:
            with suppress(OSError):
                (self._folder / name).unlink()
        self._spent = []

    def _batch(self, records: list[bytes], more: bool) -> Batch:
        return Batch(self._number, zlib.compress(b"".join(records), 1), more)

    def _sizes(self) -> dict[str, int]:
        """Listed first and measured after, so that the size of a sealed segment is final."""
        try:
            names = sorted(name for name in os.listdir(self._folder) if name.endswith(SUFFIX))
        except FileNotFoundError:
            return {}
        return {name: os.stat(os.path.join(self._folder, name)).st_size for name in names}

    def _read(self, name: str, start: int, size: int) -> bytes:
        try:
            with open(self._folder / name, "rb") as segment:
                segment.seek(start)
                return segment.read(size)
        except FileNotFoundError:
            return b""

    def _write_ledger(self) -> None:
        draft = self._folder / f"{_LEDGER}.new"
        with suppress(OSError):  # On a full disk, shipping is what makes room.
            draft.write_text(
                json.dumps({"source": self.source, "number": self._number, "spans": self._spans})
            )
            draft.replace(self._folder / _LEDGER)


def _is_span(name: str, start: int, end: int) -> bool:
    named = re.fullmatch(rf"[\w.-]{{1,100}}{re.escape(SUFFIX)}", name, re.ASCII)
    return bool(named) and 0 <= start <= end < _FARTHEST and end - start <= BATCH_BYTES
