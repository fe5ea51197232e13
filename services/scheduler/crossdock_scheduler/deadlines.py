"""Acts on attempts that have not started, stopped or been heard from in time."""

import asyncio
from datetime import timedelta

from crossdock_chassis.database import Database, Transaction
from crossdock_proto import events
from crossdock_proto.attempts import Cause, Failure, JobState, Outcome
from crossdock_proto.base import now
from crossdock_proto.resources import describe_duration
from crossdock_scheduler import ending
from crossdock_scheduler.store import attempts, tasks
from crossdock_scheduler.store.attempts import StoredAttempt

_LOCAL_SILENCE = timedelta(minutes=15)
_PERIOD = 2


async def keep(db: Database) -> None:
    listening_since = now()
    while True:
        # Silence counts only while the scheduler was there to hear.
        silent_since = now() - _LOCAL_SILENCE
        for attempt_id in await attempts.due(db, silent_since if silent_since > listening_since else None):
            async with db.transaction() as tx:
                await _not_stopped(tx, *await attempts.lock(tx, attempt_id))
        for attempt_id in await attempts.slow_to_start(db):
            async with db.transaction() as tx:
                await _not_started(tx, *await attempts.lock(tx, attempt_id))
        await asyncio.sleep(_PERIOD)


async def _not_stopped(tx: Transaction, task: tasks.Head, attempt: StoredAttempt) -> None:
    if attempt.released_at is not None:
        return
    if attempt.cluster is not None:
        attempts.announce(tx, events.ATTEMPT_OVERDUE, task, attempts.change(tx, attempt, overdue=True))
        return
    failure = Failure(
        cause=Cause.LOST,
        message=f"nothing was heard from {attempt.node} for {describe_duration(_LOCAL_SILENCE.total_seconds())}",
        remedy="The script was killed, or its machine slept or lost its connection. Run it again.",
    )
    await ending.finish(tx, task, attempt, Outcome.FAILED, failure, now())


async def _not_started(tx: Transaction, task: tasks.Head, attempt: StoredAttempt) -> None:
    if attempt.ended_at is None and attempt.claimant is None and attempt.job_state == JobState.STARTING:
        doing = f": {attempt.job_reason[:1000]}" if attempt.job_reason else ""
        failure = Failure(
            cause=Cause.IMAGE,
            message=f"it had a node for {describe_duration(attempt.start_deadline)} and did not start{doing}",
            remedy="Check its image and volumes. For a very large image, have the queue's `start_deadline` raised.",
        )
        await ending.call_off(tx, task, attempt, failure)
