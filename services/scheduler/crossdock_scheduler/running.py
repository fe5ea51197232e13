"""An attempt from its claim to its end, as its runner tells it."""

from datetime import timedelta

from crossdock_chassis.database import Transaction
from crossdock_chassis.keys import Keys
from crossdock_chassis.problems import Conflict, Invalid
from crossdock_proto.attempts import Claim, End, NewLocalRun, Outcome, Progress, Wanted
from crossdock_proto.base import now
from crossdock_proto.identity import Identity, Role
from crossdock_proto.resources import Resources
from crossdock_proto.tasks import TaskStatus
from crossdock_scheduler import editing, ending, lifecycle
from crossdock_scheduler.store import attempts, journeys, tasks
from crossdock_scheduler.store.attempts import StoredAttempt

_EXIT_TIME = timedelta(seconds=20)
"""For a job to end by itself after its runner's last word, so that the cluster does not record a cancellation."""


def token(keys: Keys, attempt_id: str, task_id: str, team: str, user: str) -> str:
    identity = Identity(
        kind="attempt", name=user, team=team, role=Role.MEMBER, task_id=task_id, attempt_id=attempt_id
    )
    return keys.sign(identity, lasting=True)


async def start_locally(tx: Transaction, task: tasks.Head, run: NewLocalRun, parent: str | None) -> None:
    if earlier := await attempts.find(tx, run.id):
        if earlier.task_id != task.id or earlier.cluster is not None:
            raise Conflict(f"the id {run.id} is taken")
        return
    lifecycle.require_draft(task, "run")
    at = now()
    traceparent = await journeys.begin(tx, task, parent, at)
    task = await tasks.change(
        tx, task, status=TaskStatus.RUNNING, stage="run", started_at=at, traceparent=traceparent
    )
    await attempts.insert(
        tx, run.id, task, resources=Resources(), claimant=run.id, node=run.node, started_at=at, heard_at=at
    )
    await journeys.enter(tx, task, "run", at, run.id, node=run.node)


async def claim(tx: Transaction, task: tasks.Head, attempt: StoredAttempt, claimed: Claim) -> None:
    _require_live(attempt)
    if attempt.claimant == claimed.claimant:
        return
    if attempt.claimant is not None:
        raise Conflict(f"another job has claimed this attempt, on {attempt.node}")
    at = now()
    await attempts.change(
        tx, attempt, claimant=claimed.claimant, node=claimed.node, started_at=at, node_at=at
    )
    task = await tasks.change(tx, task, status=TaskStatus.RUNNING, reason=None, stage="code", started_at=at)
    await journeys.enter(tx, task, "code", at, attempt.id, node=claimed.node)


def wanted(attempt: StoredAttempt) -> Wanted:
    if attempt.ended_at is None and attempt.abort_reason is None:
        return Wanted(state="run")
    return Wanted(state="stop", grace=ending.STOP_GRACE.total_seconds())


async def progress(tx: Transaction, task: tasks.Head, attempt: StoredAttempt, report: Progress) -> tasks.Head:
    _require_live(attempt)
    if attempt.claimant is None:
        raise Conflict("the attempt has not been claimed")
    changes: dict[str, object] = {}
    for start in report.stages:
        if await journeys.enter(tx, task, start.stage, now() - timedelta(seconds=start.age), attempt.id):
            changes["stage"] = start.stage
    if report.code or report.resolved or report.parameters:
        spec = await tasks.spec(tx, task.id)
        if (learnt := editing.with_progress(spec, report)) != spec:
            changes["spec"] = editing.checked(learnt)
    return await tasks.change(tx, task, **changes) if changes else task


async def end(tx: Transaction, task: tasks.Head, attempt: StoredAttempt, report: End) -> None:
    if attempt.ended_at is not None:
        return
    if (report.outcome == Outcome.FAILED) != (report.failure is not None):
        raise Invalid("a failure goes with the outcome `failed`, and with no other")
    if report.outcome == Outcome.HANDED_OVER and attempt.cluster is not None:
        raise Invalid("only a run on the user's own machine can be handed over")
    task = await progress(tx, task, attempt, report)
    at = now()
    if attempt.cluster is not None:
        attempt = await attempts.change(tx, attempt, stop_by=at + _EXIT_TIME)
        if report.interrupted and report.failure and attempt.abort_reason is None:
            await attempts.change(tx, attempt, last_lines=report.failure.last_lines)
            return
    warnings = []
    if report.outcome in (Outcome.COMPLETED, Outcome.FAILED) and any(
        each.stage == "run" for each in report.stages
    ):
        warnings = editing.unread_edits((await tasks.spec(tx, task.id)).parameters, report.parameters)
    await ending.finish(
        tx, task, attempt, report.outcome, report.failure, at - timedelta(seconds=report.age), warnings
    )


def _require_live(attempt: StoredAttempt) -> None:
    if attempt.ended_at is not None:
        raise Conflict(f"the attempt has ended ({attempt.outcome})")
