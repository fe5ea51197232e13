"""How attempts and tasks stop: aborts, deadlines, ends, and the release of their room."""

import asyncio
from collections.abc import Sequence
from datetime import datetime, timedelta

from crossdock_chassis.database import Database, Transaction
from crossdock_proto import events
from crossdock_proto.attempts import Cause, Failure, Outcome
from crossdock_proto.base import now
from crossdock_proto.resources import describe_duration
from crossdock_proto.tasks import TaskStatus
from crossdock_scheduler import lifecycle
from crossdock_scheduler.store import attempts, journeys, tasks
from crossdock_scheduler.store.attempts import StoredAttempt
from crossdock_scheduler.store.setups import ADMISSION_KEY

STOP_GRACE = timedelta(seconds=10)
"""From SIGTERM to SIGKILL."""
_STOP_DEADLINE = timedelta(seconds=30)
"""From an abort to the launcher killing a job whose runner has not stopped."""
_LOCAL_SILENCE = timedelta(minutes=15)
_DEADLINE_PERIOD = 2


async def abort(tx: Transaction, task: tasks.Head, reason: str) -> None:
    if task.status.ended:
        return
    attempt, at = await attempts.live(tx, task.id), now()
    if attempt is None:
        await journeys.end(tx, task, at, "aborted")
        await tasks.change(tx, task, status=TaskStatus.ABORTED, reason=reason, ended_at=at)
        tx.notify(ADMISSION_KEY)
    elif attempt.claimant is None:
        attempt = await attempts.change(tx, attempt, abort_reason=reason, stop_by=at, overdue=True)
        await finish(tx, task, attempt, Outcome.ABORTED, None, at)
    elif attempt.abort_reason is None:
        await attempts.change(tx, attempt, abort_reason=reason, stop_by=at + _STOP_DEADLINE)
        await tasks.change(tx, task, reason=f"stopping: {reason}")


async def finish(
    tx: Transaction,
    task: tasks.Head,
    attempt: StoredAttempt,
    outcome: Outcome,
    failure: Failure | None,
    at: datetime,
    warnings: Sequence[str] = (),
) -> tuple[tasks.Head, StoredAttempt]:
    """End a live attempt and its task. After an abort, only work that was truly completed keeps its outcome."""
    if attempt.abort_reason is not None and outcome != Outcome.COMPLETED:
        outcome, failure = Outcome.ABORTED, None
    at = max(at, attempt.started_at or attempt.created_at)
    released_at = at if attempt.cluster is None else None
    attempt = await attempts.change(
        tx, attempt, outcome=outcome, failure=failure, ended_at=at, released_at=released_at
    )
    aborted, status = outcome == Outcome.ABORTED, lifecycle.STATUS_AFTER[outcome]
    await journeys.end(tx, task, at, failure.cause if failure else "aborted" if aborted else None)
    task = await tasks.change(
        tx,
        task,
        status=status,
        reason=(attempt.abort_reason or "interrupted on its machine") if aborted else None,
        stage=None,
        failure=failure,
        warnings=warnings,
        started_at=attempt.started_at if status.ended else None,
        ended_at=at if status.ended else None,
    )
    attempts.announce(tx, events.ATTEMPT_ENDED, task, attempt)
    return task, attempt


async def release(tx: Transaction, task: tasks.Head, attempt: StoredAttempt) -> None:
    attempt = await attempts.change(tx, attempt, released_at=now())
    attempts.announce(tx, events.ATTEMPT_RELEASED, task, attempt)
    tx.notify(ADMISSION_KEY)


async def keep_deadlines(db: Database) -> None:
    listening_since = now()
    while True:
        # Silence counts only while the scheduler was there to hear.
        silent_since = now() - _LOCAL_SILENCE
        for attempt_id in await attempts.due(db, silent_since if silent_since > listening_since else None):
            async with db.transaction() as tx:
                await _pass_deadline(tx, *await attempts.lock(tx, attempt_id))
        await asyncio.sleep(_DEADLINE_PERIOD)


async def _pass_deadline(tx: Transaction, task: tasks.Head, attempt: StoredAttempt) -> None:
    if attempt.released_at is not None:
        return
    if attempt.cluster is not None:
        attempts.announce(tx, events.ATTEMPT_OVERDUE, task, await attempts.change(tx, attempt, overdue=True))
        return
    failure = Failure(
        cause=Cause.LOST,
        message=f"nothing was heard from {attempt.node} for {describe_duration(_LOCAL_SILENCE.total_seconds())}",
        remedy="The script was killed, or its machine slept or lost its connection. Run it again.",
    )
    await finish(tx, task, attempt, Outcome.FAILED, failure, now())
