"""What pipelines and sweeps do alike: their rows, their counts, their beginning and their end."""

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any, ClassVar, Generic, Self, TypeVar

from pydantic import BaseModel, Field

from crossdock_chassis import paging
from crossdock_chassis.database import Queries, Transaction
from crossdock_chassis.dependencies import Caller
from crossdock_chassis.problems import Conflict, Forbidden, NotFound
from crossdock_chassis.service import Chassis
from crossdock_pipeline_controller import commands
from crossdock_proto.base import Name, Page, now
from crossdock_proto.messages import MessageType
from crossdock_proto.runs import RunState, RunStatus
from crossdock_proto.traces import Span


class StoredRun(RunState):
    span: Span
    ending_as: RunStatus | None = None
    """Set while it waits for its tasks to stop."""


Run = TypeVar("Run", bound=StoredRun)
State = TypeVar("State", bound=RunState)


class Filters(BaseModel):
    status: list[RunStatus] = Field(default_factory=list, description="Any of these.")
    project: Name | None = None
    name: Name | None = None
    limit: paging.Limit = 50
    cursor: paging.Cursor = None


def beginning(
    noun: str, run_id: str, name: str, project: str, caller: Caller, parent: str | None
) -> dict[str, Any]:
    """The fields of a new `StoredRun`."""
    at, attributes = now(), {f"{noun}_id": run_id, noun: name}
    span = Span.begin(
        noun, parent=parent, service="pipeline-controller", team=caller.team, at=at, **attributes
    )
    whose = {"team": caller.team, "user": caller.name, "project": project, "name": name}
    when = {"created_at": at, "updated_at": at, "span": span, "traceparent": span.traceparent}
    return {"id": run_id, "version": 1, "status": RunStatus.RUNNING, **whose, **when}


class Runs(Generic[Run]):
    """The table of one kind of run."""

    def __init__(self, noun: str, stored: type[Run]) -> None:
        self.noun = noun
        self.table = f"{noun}s"
        self._stored = stored

    async def resolve(self, db: Queries, team: str, prefix: str) -> str:
        return await paging.resolve_id(db, self.table, self.noun, team, prefix)

    async def get(self, db: Queries, run_id: str, *, lock: bool = False) -> Run:
        query = f"SELECT record FROM {self.table} WHERE id = $1{' FOR NO KEY UPDATE' * lock}"
        if (record := await db.fetchval(query, run_id)) is None:
            raise NotFound(f"the {self.noun} has been deleted")
        return self._stored.read(record)

    async def exists(self, db: Queries, run_id: str, team: str) -> bool:
        """Whether the team has already started this one. An id that it cannot have is refused."""
        owner = await db.fetchval(f"SELECT team FROM {self.table} WHERE id = $1", run_id)
        if owner not in (None, team):
            raise Conflict(f"the id {run_id} is taken", "Choose a random one, or leave it out.")
        return owner is not None

    async def claim(self, tx: Transaction, run_id: str, team: str) -> bool:
        """False if a repeat of the request has come first."""
        await tx.execute(
            "SELECT pg_advisory_xact_lock(hashtext('pipeline_controller'), hashtext($1))", run_id
        )
        return not await self.exists(tx, run_id, team)

    async def page(self, db: Queries, team: str, wanted: Filters, state: type[State]) -> Page[State]:
        rows = await db.fetch(
            f"""SELECT position, record FROM {self.table}
            WHERE team = $1 AND ($2::bigint IS NULL OR position < $2)
                AND (cardinality($3::text[]) = 0 OR record ->> 'status' = ANY($3))
                AND ($4::text IS NULL OR record ->> 'project' = $4) AND ($5::text IS NULL OR record ->> 'name' = $5)
            ORDER BY position DESC LIMIT $6""",
            *(team, wanted.cursor, wanted.status, wanted.project, wanted.name, wanted.limit + 1),
        )
        return paging.page(rows, wanted.limit, lambda row: state.read(row["record"]))

    async def newer(self, chassis: Chassis, run_id: str, after: int, wait: float) -> Run:
        """Once its version is past `after` or it has ended, or else when `wait` is over."""
        deadline = time.monotonic() + wait
        with chassis.replicas.watch(run_id) as changed:
            while True:
                run, left = await self.get(chassis.database, run_id), deadline - time.monotonic()
                if run.version > after or run.ended_at or left <= 0 or chassis.stopping.is_set():
                    return run
                await changed.wait(left)

    async def delete(self, tx: Transaction, run_id: str) -> None:
        if (await self.get(tx, run_id, lock=True)).ended_at is None:
            raise Conflict(
                f"{self.noun} {run_id[:8]} is running, and cannot be deleted",
                f"Stop it first with `crossdock {self.noun} abort {run_id[:8]}`.",
            )
        await tx.execute(f"DELETE FROM {self.table} WHERE id = $1", run_id)
        await tx.execute("DELETE FROM bases WHERE run_id = $1", run_id)


class Progress(Generic[Run]):
    """A run, locked for the length of a transaction, and the changes to it."""

    runs: ClassVar[Runs[Any]]
    announcements: ClassVar[Mapping[RunStatus, MessageType[Any]]]

    def __init__(self, tx: Transaction, run: Run) -> None:
        self.tx = tx
        self.run = run
        self._changed = False

    @classmethod
    @asynccontextmanager
    async def of(cls, tx: Transaction, run_id: str) -> AsyncIterator[Self]:
        progress = cls(tx, await cls.runs.get(tx, run_id, lock=True))
        yield progress
        if progress._changed:
            if progress.run.ended_at is None and (outcome := await progress.outcome()):
                await progress._end(*outcome)
            tx.defer(run_id, f"UPDATE {cls.runs.table} SET record = $2 WHERE id = $1", run_id, progress.run)
            tx.notify(run_id)

    async def outcome(self) -> tuple[RunStatus, str | None] | None:
        """How it ends and why, if nothing is left to wait for."""
        raise NotImplementedError

    def announce(self) -> None:
        run, kind = self.run, self.announcements[self.run.status]
        self.tx.emit(
            kind, kind.data.read(dict(run)), subject=run.id, team=run.team, traceparent=run.traceparent
        )
        self.tx.trace(run.span.ended(run.ended_at, run.reason) if run.ended_at else run.span)

    def touch(self) -> datetime:
        if not self._changed:
            self._changed = True
            self.run.version += 1
            self.run.updated_at = now()
        return self.run.updated_at

    def count(self, before: str | None, after: str) -> None:
        """A step or a trial has changed."""
        self.touch()
        counts = self.run.counts | {after: self.run.counts.get(after, 0) + 1}
        if before:
            counts[before] -= 1
        self.run.counts = {status: count for status, count in counts.items() if count}

    @property
    def unfinished(self) -> int:
        return sum(self.run.counts.get(status, 0) for status in ("waiting", "queued", "pending", "running"))

    def begin_to_stop(self, status: RunStatus, reason: str) -> bool:
        """False if it has ended, or is stopping already."""
        if self.run.ended_at or self.run.ending_as:
            return False
        self.touch()
        self.run.ending_as, self.run.reason = status, reason
        return True

    async def pause(self, caller: Caller) -> None:
        """Take the caller's task off its node until this run has ended."""
        if caller.task_id is None or caller.attempt_id is None:
            raise Forbidden("this needs the token of a running task")
        run = self.run
        if run.ended_at is None:
            await self.tx.execute(
                "INSERT INTO waiters VALUES ($1, $2) ON CONFLICT DO NOTHING", run.id, caller.task_id
            )
            reason = f'it gives its room to {self.runs.noun} "{run.name}" ({run.id[:8]}), and goes on when that ends'
            commands.pause(self.tx, run, caller.task_id, caller.attempt_id, reason)

    async def _end(self, status: RunStatus, reason: str | None) -> None:
        run = self.run
        run.status, run.reason = (run.ending_as, run.reason) if run.ending_as else (status, reason)
        run.ended_at = run.updated_at
        self.announce()
        for row in await self.tx.fetch("DELETE FROM waiters WHERE run_id = $1 RETURNING task_id", run.id):
            commands.resume(self.tx, run, row["task_id"])
