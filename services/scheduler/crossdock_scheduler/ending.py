"""How attempts and tasks stop: aborts, preemptions, pauses, ends, and the release of their room."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from crossdock_chassis.database import Transaction
from crossdock_proto import events
from crossdock_proto.attempts import Cause, Failure, Outcome
from crossdock_proto.base import now
from crossdock_proto.resources import describe_duration
from crossdock_proto.tasks import TaskStatus
from crossdock_scheduler import gauging, leaving, lifecycle
from crossdock_scheduler.policy import retrying
from crossdock_scheduler.policy.snapshot import MOST_BOUNCES
from crossdock_scheduler.store import asks, attempts, journeys, tasks
from crossdock_scheduler.store.attempts import StoredAttempt
from crossdock_scheduler.store.setups import ADMISSION_KEY

STOP_GRACE = timedelta(seconds=10)
"""From SIGTERM to SIGKILL, in an abort."""
EXIT_TIME = timedelta(seconds=20)
"""For a job to end by itself once its command should have. After that, its launcher kills it."""


async def abort(tx: Transaction, task: tasks.Head, reason: str) -> None:
    if task.status.ended:
        return
    attempt, at = await attempts.live(tx, task.id), now()
    if attempt is None:
        journeys.end(tx, task, at, "aborted")
        await tasks.change(tx, task, status=TaskStatus.ABORTED, reason=reason, ended_at=at)
        tx.notify(ADMISSION_KEY)
    elif attempt.claimant is None:
        await call_off(tx, task, attempts.change(tx, attempt, abort_reason=reason), None)
    elif attempt.abort_reason is None:
        stop_by = min(filter(None, [attempt.stop_by, at + STOP_GRACE + EXIT_TIME]))
        attempts.change(tx, attempt, abort_reason=reason, stop_by=stop_by)
        await tasks.change(tx, task, reason=f"stopping: {reason}")


async def preempt(tx: Transaction, task: tasks.Head, attempt: StoredAttempt, reason: str) -> None:
    if attempt.claimant is None:
        await call_off(tx, task, attempts.change(tx, attempt, move_reason=reason), None)
    else:
        stop_by = now() + timedelta(seconds=attempt.grace) + EXIT_TIME
        attempts.change(tx, attempt, move_reason=reason, stop_by=stop_by)
        notice = leaving.warned(task, reason, attempt.grace)
        await tasks.change(tx, task, reason=f"being preempted: {reason}", **notice)


async def pause(tx: Transaction, task: tasks.Head, command: events.PauseTask) -> None:
    attempt = await attempts.live(tx, task.id)
    if attempt and attempt.id == command.attempt_id and attempt.cluster and attempt.stop_by is None:
        stop_by = now() + timedelta(seconds=attempt.grace) + EXIT_TIME
        attempts.change(tx, attempt, move_reason=command.reason, paused=True, stop_by=stop_by)
        await tasks.change(tx, task, reason=f"pausing: {command.reason}", paused_for=command.awaited_id)


async def resume(tx: Transaction, task: tasks.Head, awaited_id: str) -> None:
    if await tasks.paused_for(tx, task.id) == awaited_id and not task.status.ended:
        reason = lifecycle.IN_LINE if task.status == TaskStatus.QUEUED else task.reason
        await tasks.change(tx, task, reason=reason, paused_for=None)
        tx.notify(ADMISSION_KEY)


async def withdraw(tx: Transaction, task: tasks.Head, attempt: StoredAttempt, to_cluster: str) -> None:
    waited = describe_duration(round((now() - attempt.created_at).total_seconds()))
    because = f" ({attempt.job_reason[:1000]})" if attempt.job_reason else ""
    message = (
        f'cluster "{attempt.cluster}" left it pending for {waited}{because}, and "{to_cluster}" has room'
    )
    attempt = attempts.change(tx, attempt, move_reason=message)
    await call_off(tx, task, attempt, Failure(cause=Cause.WITHDRAWN, message=message))


async def call_off(
    tx: Transaction, task: tasks.Head, attempt: StoredAttempt, failure: Failure | None
) -> None:
    """End an attempt that has no runner to end it. Its launcher cancels the job at once."""
    at = now()
    await finish(tx, task, attempt, Outcome.FAILED, failure, at, stop_by=at, overdue=True)


async def finish(
    tx: Transaction,
    task: tasks.Head,
    attempt: StoredAttempt,
    outcome: Outcome,
    failure: Failure | None,
    at: datetime,
    warnings: Sequence[str] = (),
    **columns: object,
) -> tuple[tasks.Head, StoredAttempt]:
    """End a live attempt, and end or requeue its task. `columns` are the attempt's."""
    outcome, failure = _as_told(attempt, outcome, failure)
    tries: list[retrying.Try] = []
    if failure and attempt.cluster is not None:
        tries, spec = await attempts.tries(tx, attempt, failure.cause), await tasks.spec(tx, task.id)
        allowed = retrying.Allowance(spec.requeue, spec.retries, attempt.fault_retries)
        final = retrying.final_failure(failure, tries, allowed)
        outcome, failure = (Outcome.FAILED, final) if final else (Outcome.REQUEUED, failure)
    at = max(at, attempt.started_at or attempt.created_at)
    if attempt.cluster is None:
        columns["released_at"] = at
    attempt = attempts.change(tx, attempt, outcome=outcome, failure=failure, ended_at=at, **columns)
    if failure and outcome == Outcome.REQUEUED:
        journeys.enter(tx, task, "admission", at, error=failure.cause)
        if retrying.bounces(tries) >= MOST_BOUNCES:
            await asks.stop_outranking(tx, task.id)
        reason = f"{'paused' if attempt.paused else 'requeued'}: {failure.message[:4000]}"
        task = await tasks.change(tx, task, status=TaskStatus.QUEUED, reason=reason, stage=None, leaving=None)
        tx.notify(ADMISSION_KEY)
    else:
        aborted, status = outcome == Outcome.ABORTED, lifecycle.STATUS_AFTER[outcome]
        journeys.end(tx, task, at, failure.cause if failure else "aborted" if aborted else None)
        task = await tasks.change(
            tx,
            task,
            status=status,
            reason=(attempt.abort_reason or "interrupted on its machine") if aborted else None,
            stage=None,
            leaving=None,
            failure=failure,
            warnings=warnings,
            started_at=task.started_at if status.ended else None,
            ended_at=at if status.ended else None,
        )
    attempts.announce(tx, events.ATTEMPT_ENDED, task, attempt)
    gauging.ended(tx, attempt.cluster, outcome)
    return task, attempt


async def release(tx: Transaction, task: tasks.Head, attempt: StoredAttempt, **columns: object) -> None:
    attempt = attempts.change(tx, attempt, released_at=now(), **columns)
    attempts.announce(tx, events.ATTEMPT_RELEASED, task, attempt)
    tx.notify(ADMISSION_KEY)


def _as_told(
    attempt: StoredAttempt, outcome: Outcome, failure: Failure | None
) -> tuple[Outcome, Failure | None]:
    """After an abort or a preemption, only work that was truly completed keeps its outcome."""
    if outcome == Outcome.COMPLETED:
        return outcome, None
    if attempt.abort_reason is not None:
        return Outcome.ABORTED, None
    if attempt.move_reason is not None and attempt.paused:
        return Outcome.FAILED, Failure(cause=Cause.PAUSED, message=attempt.move_reason)
    if attempt.move_reason is not None:
        return Outcome.FAILED, lifecycle.preempted(attempt.move_reason, failure)
    return outcome, failure
