"""Launchers' reports of their jobs."""

import logging
from dataclasses import dataclass

from nats.aio.msg import Msg

from crossdock_chassis.database import Database, Transaction
from crossdock_chassis.keys import Keys
from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import Refusal
from crossdock_proto.attempts import Cause, ClusterReport, Failure, JobReport, JobState, Outcome
from crossdock_proto.base import now
from crossdock_proto.metrics import ConsolePage
from crossdock_proto.routes import API
from crossdock_scheduler import ending, lifecycle, running
from crossdock_scheduler.store import attempts, setups, tasks
from crossdock_scheduler.store.attempts import StoredAttempt

log = logging.getLogger(__name__)

_UNEXPLAINED = Failure(cause=Cause.LOST, message="the job ended, and its runner reported no end")


@dataclass(frozen=True)
class Reports:
    db: Database
    peers: Peers
    keys: Keys

    async def receive(self, delivery: Msg) -> None:
        """An error needs no retry here: the launcher repeats itself until the attempt agrees."""
        cluster, report = delivery.subject.rpartition(".")[2], ClusterReport.read(delivery.data)
        problem_before = await setups.launcher_problem(self.db, cluster)
        await setups.launcher_heard(self.db, cluster, report.problem)
        if report.problem != problem_before:
            for attempt_id in await attempts.unclaimed(self.db, cluster):
                async with self.db.transaction() as tx:
                    await _show_wait(tx, *await attempts.lock(tx, attempt_id), report.problem)
        for job in report.jobs:
            try:
                await self._apply(cluster, job, report.problem)
            except Exception:
                log.exception("a job's report was not applied", extra={"attempt": job.attempt_id})

    async def _apply(self, cluster: str, job: JobReport, problem: str | None) -> None:
        attempt = await attempts.find(self.db, job.attempt_id)
        if attempt is None or attempt.cluster != cluster or attempt.released_at is not None:
            return
        died = job.state == JobState.ENDED and attempt.claimant and not attempt.ended_at
        last_lines = (attempt.last_lines or await self._console_tail(attempt)) if died else []
        async with self.db.transaction() as tx:
            task, attempt = await attempts.lock(tx, job.attempt_id)
            if attempt.released_at is not None:
                return
            seen = {"job": job.job or attempt.job, "job_state": job.state, "job_reason": job.reason}
            attempt = await attempts.change(
                tx, attempt, **seen, **({"rendered": job.rendered} if job.rendered else {})
            )
            if job.state == JobState.ENDED:
                await _job_ended(tx, task, attempt, job.failure, last_lines)
            else:
                await _show_wait(tx, task, attempt, problem)

    async def _console_tail(self, attempt: StoredAttempt) -> list[str]:
        """A runner that was killed took its last lines with it, but had shipped them."""
        task = await tasks.head(self.db, attempt.task_id)
        try:
            page = await self.peers.get(
                "metrics-ingest",
                f"{API}/tasks/{task.id}/console",
                ConsolePage,
                query={"tail": "30"},
                bearer=running.token(self.keys, attempt.id, task.id, task.team, task.user),
            )
        except Refusal as refusal:
            log.warning("a failure is recorded without its console: %s", refusal)
            return []
        return [line.text[:2000] for line in page.lines if line.attempt == attempt.number]


async def _show_wait(tx: Transaction, task: tasks.Head, attempt: StoredAttempt, problem: str | None) -> None:
    if attempt.cluster and attempt.claimant is None and attempt.ended_at is None:
        reason = lifecycle.pending_reason(attempt.cluster, attempt.job_state, attempt.job_reason, problem)
        if reason != task.reason:
            await tasks.change(tx, task, reason=reason)


async def _job_ended(
    tx: Transaction, task: tasks.Head, attempt: StoredAttempt, observed: Failure | None, console: list[str]
) -> None:
    if attempt.ended_at is None:
        failure = observed or _UNEXPLAINED
        failure = failure.model_copy(update={"last_lines": [*console, *failure.last_lines][-60:]})
        task, attempt = await ending.finish(tx, task, attempt, Outcome.FAILED, failure, now())
    elif attempt.failure and (failure := lifecycle.refined(attempt.failure, observed)) != attempt.failure:
        if task.failure == attempt.failure:
            task = await tasks.change(tx, task, failure=failure)
        attempt = await attempts.change(tx, attempt, failure=failure)
    await ending.release(tx, task, attempt)
