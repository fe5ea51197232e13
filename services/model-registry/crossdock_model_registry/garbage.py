"""Removes a team's files that nothing refers to.

A file is garbage if nothing refers to it and no client has wanted it within the grace. Three rules make that safe:

1. The grace is counted back from before the other services are asked. So a client that was told "the store has
   it" earlier than that has had the whole grace to put the file on a task, where the asking finds it.
2. A file's row is locked, and only then judged. Wanting the file, and registering a model, dataset or checkpoint
   with it, lock the same row: they are seen, or else they find the file gone.
3. The row is marked as damaged, and that is committed, before the bytes go. After a crash nothing can be
   registered with it, an upload replaces it, and the next collection finishes the work.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from datetime import datetime

from asyncpg import Record

from crossdock_chassis.database import Database, Transaction
from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import Refusal, Unavailable
from crossdock_model_registry import holds
from crossdock_model_registry.stores.directory import Stores
from crossdock_proto.base import Page
from crossdock_proto.garbage import Garbage
from crossdock_proto.routes import INTERNAL

_REFERRERS = ("scheduler", "pipeline-controller")
"""The services that keep digests. Each answers `file-references`."""
_SECONDS_A_REQUEST = 15
_READ_AT_ONCE = 5000
_LOCKED_AT_ONCE = 32

# Downloads go by digest, from any of the team's places, so a reference keeps every copy.
_UNUSED = f"""
    NOT EXISTS (SELECT FROM model_files AS used JOIN models ON models.id = model_id
                WHERE used.digest = files.digest AND models.team = files.team)
    AND NOT EXISTS (SELECT FROM dataset_files AS used JOIN datasets ON datasets.position = dataset
                    WHERE used.digest = files.digest AND datasets.team = files.team)
    AND NOT EXISTS (SELECT FROM checkpoint_files AS used WHERE used.digest = files.digest AND used.team = files.team)
    AND NOT EXISTS (SELECT FROM holds
                    WHERE holds.digest = files.digest AND holds.team = files.team AND holder <> '{holds.LASTING}')"""
_THESE = "team = $1 AND place = $2 AND digest = ANY($3)"


class GarbageCollector:
    def __init__(self, db: Database, stores: Stores, peers: Peers, grace: float) -> None:
        self._db = db
        self._stores = stores
        self._peers = peers
        self._grace = grace

    async def collect(self, team: str, grace: float | None, dry_run: bool) -> Garbage:
        report = Garbage(grace=self._grace if grace is None else grace)
        cutoff = await self._db.fetchval("SELECT now() - make_interval(secs => $1)", report.grace)
        elsewhere = await self._referred_to(team, report.grace)
        by_place: dict[str, list[Record]] = {}
        async for file in self._unused_here(team):
            if file["digest"] in elsewhere:
                continue
            if file["wanted_at"] < cutoff:
                by_place.setdefault(file["place"], []).append(file)
            else:
                report.recent_files += 1
                report.recent_size += file["size"]
        if dry_run:
            report.files = sum(map(len, by_place.values()))
            report.size = sum(file["size"] for files in by_place.values() for file in files)
            return report
        deadline = time.monotonic() + _SECONDS_A_REQUEST
        for place, files in by_place.items():
            try:
                await self._sweep(team, place, [file["digest"] for file in files], cutoff, deadline, report)
            except Refusal as refusal:
                report.problems.append(f"{place}: {refusal.problem.message}")
        await holds.forget_fileless(self._db, team)
        return report

    async def _referred_to(self, team: str, grace: float) -> set[str]:
        """By other services, and by models as the code that made them, which a task had first."""
        digests: set[str] = set()
        path = f"{INTERNAL}/teams/{team}/file-references"
        for service in _REFERRERS:
            cursor: str | None = "0"
            while cursor:
                asked = {"grace": str(grace), "cursor": cursor}
                try:
                    page = await self._peers.get(service, path, Page[str], query=asked)
                except Refusal as refusal:
                    raise Unavailable(
                        f"nothing was removed, since {service} cannot say which files it needs: {refusal}",
                        refusal.problem.remedy,
                    ) from None
                digests.update(page.items)
                cursor = page.next_cursor
        query = (
            "SELECT origin ->> 'snapshot' FROM models WHERE team = $1 AND origin ->> 'snapshot' IS NOT NULL"
        )
        return digests | {row[0] for row in await self._db.fetch(query, team)}

    async def _unused_here(self, team: str) -> AsyncIterator[Record]:
        query = f"""SELECT digest, place, size, wanted_at FROM files
                    WHERE team = $1 AND (digest, place) > ($2, $3) AND {_UNUSED}
                    ORDER BY digest, place LIMIT {_READ_AT_ONCE}"""
        after = ("", "")
        while rows := await self._db.fetch(query, team, *after):
            for row in rows:
                yield row
            after = (rows[-1]["digest"], rows[-1]["place"])

    async def _sweep(
        self, team: str, place: str, digests: list[str], cutoff: datetime, deadline: float, report: Garbage
    ) -> None:
        store = self._stores.at(place)
        for start in range(0, len(digests), _LOCKED_AT_ONCE):
            if report.files and time.monotonic() > deadline:
                report.more = True
                return
            async with self._db.transaction() as tx:
                rows = await _lock_garbage(tx, team, place, digests[start : start + _LOCKED_AT_ONCE], cutoff)
                doomed = [row["digest"] for row in rows]
                await tx.execute(f"UPDATE files SET damaged = true WHERE {_THESE}", team, place, doomed)
            async with self._db.transaction() as tx:
                rows = await _lock_garbage(tx, team, place, doomed, cutoff)
                # Every deletion ends before the locks do, or it could remove what an upload then writes.
                await tx.keep_locks()
                errors = await asyncio.gather(
                    *(store.delete(row["key"]) for row in rows), return_exceptions=True
                )
                gone = [row for row, error in zip(rows, errors, strict=True) if error is None]
                await tx.execute(
                    f"DELETE FROM files WHERE {_THESE}", team, place, [row["digest"] for row in gone]
                )
            report.files += len(gone)
            report.size += sum(row["size"] for row in gone)
            for error in filter(None, errors):
                raise error


async def _lock_garbage(
    tx: Transaction, team: str, place: str, digests: Sequence[str], cutoff: datetime
) -> list[Record]:
    """Two statements, since only one that starts after the lock sees what its last holder committed."""
    locked = await tx.fetch(
        f"SELECT digest FROM files WHERE {_THESE} AND wanted_at < $4 FOR UPDATE SKIP LOCKED",
        *(team, place, digests, cutoff),
    )
    return await tx.fetch(
        f"SELECT digest, key, size FROM files WHERE {_THESE} AND {_UNUSED}",
        *(team, place, [row["digest"] for row in locked]),
    )
