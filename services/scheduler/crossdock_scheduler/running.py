"""An attempt from its claim to its end, as its runner tells it."""

from datetime import datetime, timedelta

from crossdock_chassis.database import Transaction
from crossdock_chassis.keys import Keys
from crossdock_chassis.problems import Conflict, Invalid
from crossdock_proto.attempts import Cause, Claim, End, NewLocalRun, Outcome, Progress, Wanted
from crossdock_proto.base import now
from crossdock_proto.groups import Join, Meeting
from crossdock_proto.identity import Identity, Role
from crossdock_proto.resources import Resources
from crossdock_proto.tasks import Claimed, Task, TaskStatus
from crossdock_scheduler import editing, ending, gauging, leaving, lifecycle
from crossdock_scheduler.store import attempts, journeys, tasks
from crossdock_scheduler.store.attempts import StoredAttempt


def token(keys: Keys, attempt_id: str, task_id: str, team: str, user: str) -> str:
    identity = Identity(
        kind="attempt", name=user, team=team, role=Role.MEMBER, task_id=task_id, attempt_id=attempt_id
    )
    return keys.sign(identity, lasting=True)


async def start_locally(tx: Transaction, task: tasks.Head, run: NewLocalRun, parent: str | None) -> None:
    if earlier := await attempts.find(tx, run.id):
        if earlier.task_id != task.id or earlier.cluster is not None:
            raise Conflict(f"the id {run.id} is taken")
        await _take_up(tx, task, earlier, parent)
        return
    lifecycle.require_draft(task, "run")
    at = now() - timedelta(seconds=run.age)
    task = await _begin(tx, task, parent, at, **({"created_at": at} if run.age else {}))
    number = await attempts.count(tx, task.id) + 1
    attempts.insert(
        tx,
        run.id,
        task,
        number,
        resources=Resources(),
        claimant=run.id,
        node=run.node,
        created_at=at,
        started_at=at,
        heard_at=now(),
    )
    journeys.enter(tx, task, "run", at, run.id, node=run.node)


async def _take_up(tx: Transaction, task: tasks.Head, attempt: StoredAttempt, parent: str | None) -> None:
    """A run that was given up as lost goes on, unless its task has been put to other use since."""
    if attempt.ended_at is None:
        attempts.change(tx, attempt, heard_at=now())
    elif (
        _is_lost(attempt)
        and task.status == TaskStatus.FAILED
        and attempt.number == await attempts.count(tx, task.id)
    ):
        at = attempt.started_at or attempt.created_at
        task = await tasks.change(tx, task, status=TaskStatus.DRAFT, failure=None, ended_at=None)
        task = await _begin(tx, task, parent, at)
        undone = dict.fromkeys(("outcome", "failure", "ended_at", "released_at", "stop_by"))
        attempts.change(tx, attempt, heard_at=now(), traceparent=task.traceparent, **undone)
        journeys.enter(tx, task, "run", at, attempt.id, node=attempt.node or "")


async def _begin(
    tx: Transaction, task: tasks.Head, parent: str | None, at: datetime, **columns: object
) -> tasks.Head:
    traceparent = journeys.begin(tx, task, parent, at)
    return await tasks.change(
        tx, task, status=TaskStatus.RUNNING, stage="run", started_at=at, traceparent=traceparent, **columns
    )


def _is_lost(attempt: StoredAttempt) -> bool:
    """Of a run on the user's own machine, which may only have slept or lost its connection."""
    return attempt.cluster is None and attempt.failure is not None and attempt.failure.cause == Cause.LOST


async def claim(tx: Transaction, task: tasks.Head, attempt: StoredAttempt, claimed: Claim) -> StoredAttempt:
    _require_live(attempt)
    if attempt.claimant == claimed.claimant:
        return attempt
    if attempt.claimant is not None:
        raise Conflict(f"another job has claimed this attempt, on {attempt.node}")
    at = now()
    attempt = attempts.change(
        tx,
        attempt,
        claimant=claimed.claimant,
        node=claimed.node,
        started_at=at,
        node_at=attempt.node_at or at,
        **({"meeting": claimed.meeting} if claimed.meeting else {}),
    )
    reason = lifecycle.awaiting_nodes(attempt.job_state, attempt.job_reason) if attempt.nodes > 1 else None
    task = await tasks.change(
        tx, task, status=TaskStatus.RUNNING, reason=reason, stage="code", started_at=task.started_at or at
    )
    gauging.waited(tx, attempt.queue, "cluster", (at - attempt.created_at).total_seconds())
    journeys.enter(tx, task, "code", at, attempt.id, node=claimed.node)
    return attempt


def meeting_for(attempt: StoredAttempt, joining: Join) -> Meeting | None:
    _require_live(attempt)
    if attempt.reported:
        raise Conflict("the attempt's first node has ended")
    if joining.rank >= attempt.nodes:
        raise Invalid(f"the attempt has no node {joining.rank}: it has {attempt.nodes}, from 0")
    if attempt.meeting and attempt.meeting.job != joining.job:
        raise Conflict(f"another job has claimed this attempt, on {attempt.node}")
    return attempt.meeting


def terms(task: Task, attempt: StoredAttempt) -> Claimed:
    pulling = (now() - (attempt.node_at or now())).total_seconds()
    return Claimed(
        task=task,
        resources=attempt.resources,
        time_limit=attempt.time_limit,
        grace=attempt.grace,
        start_deadline=max(0, attempt.start_deadline - pulling),
        traceparent=journeys.stage_traceparent(attempt.traceparent, attempt.id, "run"),
    )


def wanted(attempt: StoredAttempt) -> Wanted:
    if attempt.ended_at is not None or attempt.abort_reason is not None:
        reason = Cause.LOST if _is_lost(attempt) else ""
        return Wanted(state="stop", grace=ending.STOP_GRACE.total_seconds(), reason=reason)
    if attempt.move_reason is not None and attempt.stop_by is not None:
        left = attempt.stop_by - ending.EXIT_TIME - now()
        return Wanted(state="yield", grace=max(0, left.total_seconds()), reason=attempt.move_reason)
    return Wanted(state="run")


async def progress(
    tx: Transaction, task: tasks.Head, attempt: StoredAttempt, report: Progress
) -> tuple[tasks.Head, StoredAttempt]:
    _require_live(attempt)
    if attempt.claimant is None:
        raise Conflict("the attempt has not been claimed")
    if report.checkpoint and report.checkpoint.step != attempt.checkpoint_step:
        saved_at = now() - timedelta(seconds=report.checkpoint.age)
        attempt = attempts.change(
            tx, attempt, checkpoint_step=report.checkpoint.step, checkpointed_at=saved_at
        )
    changes: dict[str, object] = {}
    if report.warning:
        changes |= leaving.warned(task, report.warning.reason, report.warning.left)
    for start in report.stages:
        if await journeys.enter_once(tx, task, start.stage, now() - timedelta(seconds=start.age), attempt.id):
            changes["stage"] = start.stage
    if report.code or report.resolved or report.parameters:
        spec = await tasks.spec(tx, task.id)
        if (learnt := editing.with_progress(spec, report)) != spec:
            changes["spec"] = editing.checked(learnt)
    return await tasks.change(tx, task, **changes) if changes else task, attempt


async def end(tx: Transaction, task: tasks.Head, attempt: StoredAttempt, report: End) -> None:
    if attempt.ended_at is not None:
        return
    if (report.outcome == Outcome.FAILED) != (report.failure is not None):
        raise Invalid("a failure goes with the outcome `failed`, and with no other")
    if report.outcome == Outcome.REQUEUED:
        raise Invalid("only the scheduler requeues a task", "Report `failed`, with the cause.")
    if report.outcome == Outcome.HANDED_OVER and attempt.cluster is not None:
        raise Invalid("only a run on the user's own machine can be handed over")
    if report.failure and report.failure.cause == Cause.RENDEZVOUS:
        report = report.model_copy(update={"failure": lifecycle.unmet(report.failure, attempt.job_reason)})
        if attempt.claimant is None and attempt.nodes > 1:  # Another node has waited in vain for node 0.
            await ending.call_off(tx, task, attempt, report.failure)
            return
    task, attempt = await progress(tx, task, attempt, report)
    at = now()
    stop_by = at + ending.EXIT_TIME if attempt.cluster else None
    told_to_stop = attempt.abort_reason or attempt.move_reason
    if stop_by and not told_to_stop and (unsure := lifecycle.awaiting_cluster(report)):
        attempts.change(tx, attempt, stop_by=stop_by, reported=unsure)
        return
    warnings = []
    if report.outcome in (Outcome.COMPLETED, Outcome.FAILED) and any(
        each.stage == "run" for each in report.stages
    ):
        warnings = editing.unread_edits((await tasks.spec(tx, task.id)).parameters, report.parameters)
    ended_at = at - timedelta(seconds=report.age)
    await ending.finish(
        tx, task, attempt, report.outcome, report.failure, ended_at, warnings, stop_by=stop_by
    )


def _require_live(attempt: StoredAttempt) -> None:
    if attempt.ended_at is not None:
        raise Conflict(f"the attempt has ended ({attempt.outcome})")
