"""Launchers' reports of their jobs."""

import logging
from dataclasses import dataclass, field
from time import monotonic

from crossdock_chassis.database import Database, Transaction
from crossdock_chassis.keys import Keys
from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import Refusal
from crossdock_proto.attempts import ClusterReport, JobReport, JobState, Outcome
from crossdock_proto.base import now
from crossdock_proto.metrics import ConsolePage
from crossdock_proto.routes import API
from crossdock_scheduler import ending, lifecycle, running
from crossdock_scheduler.store import attempts, launchers, leases, tasks
from crossdock_scheduler.store.attempts import StoredAttempt
from crossdock_scheduler.store.setups import ADMISSION_KEY

log = logging.getLogger(__name__)

_BATCH = 100


@dataclass(frozen=True)
class Reports:
    db: Database
    peers: Peers
    keys: Keys
    _stored: dict[str, tuple[object, ...]] = field(default_factory=dict)
    """By cluster: what its launcher last said of it, and in which second. A repeat need not be written."""

    async def receive(self, cluster: str, report: ClusterReport) -> None:
        """An error needs no retry here: the launcher repeats itself until the attempt agrees."""
        if report.launcher and report.parting:
            return await leases.give_up(self.db, cluster, report.launcher)
        if report.launcher and not await leases.holds(self.db, cluster, report.launcher):
            return None
        said = report.problem, report.most_nodes, int(monotonic())
        repeated, self._stored[cluster] = self._stored.get(cluster) == said, said
        if not repeated and await launchers.heard(self.db, cluster, report):
            async with self.db.transaction() as tx:
                tx.notify(ADMISSION_KEY)
                for task, attempt in await attempts.lock_many(tx, await attempts.unclaimed(tx, cluster)):
                    await _show_wait(tx, task, attempt, report.problem, pulling=task.stage == "image")
        for first in range(0, len(report.jobs), _BATCH):
            await self._apply_surely(cluster, report.jobs[first : first + _BATCH], report.problem)
        return None

    async def _apply_surely(self, cluster: str, jobs: list[JobReport], problem: str | None) -> None:
        try:
            for job, attempt in await self._apply(cluster, jobs, problem):
                await self._apply(cluster, [job], problem, await self._console_tail(attempt))
        except Exception:
            if len(jobs) == 1:
                return log.exception("a job's report was not applied", extra={"attempt": jobs[0].attempt_id})
            for job in jobs:  # One by one then, so that the one at fault holds back no other.
                await self._apply_surely(cluster, [job], problem)
        return None

    async def _apply(
        self, cluster: str, jobs: list[JobReport], problem: str | None, console: list[str] | None = None
    ) -> list[tuple[JobReport, StoredAttempt]]:
        """Returns those that must wait for their console, which is not fetched under a lock."""
        by_id, changed, put_off = {job.attempt_id: job for job in jobs}, set(), []
        async with self.db.transaction() as tx:
            for task, attempt in await attempts.lock_many(tx, list(by_id)):
                job = by_id[attempt.id]
                if attempt.cluster != cluster or attempt.released_at is not None:
                    continue
                if task.id in changed:  # By the report of another of its attempts.
                    task = await tasks.lock(tx, task.id, even_deleted=True)
                changed.add(task.id)
                if job.state != JobState.ENDED:
                    await _job_lives(tx, task, attempt, job, problem)
                elif attempt.claimant and not (attempt.ended_at or attempt.reported) and console is None:
                    put_off.append((job, attempt))
                else:
                    await _job_ended(tx, task, attempt, job, console or [])
        return put_off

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


def _sighting(attempt: StoredAttempt, job: JobReport) -> dict[str, object]:
    seen: dict[str, object] = {
        "job": job.job or attempt.job,
        "job_state": job.state,
        "job_reason": job.reason,
    }
    return seen | ({"rendered": job.rendered} if job.rendered else {})


async def _job_lives(
    tx: Transaction, task: tasks.Head, attempt: StoredAttempt, job: JobReport, problem: str | None
) -> None:
    seen = _sighting(attempt, job)
    if job.state != JobState.WAITING and attempt.node_at is None and attempt.ended_at is None:
        seen["node_at"] = now()
    attempt = attempts.change(tx, attempt, **seen)
    if job.failure and attempt.ended_at is None:
        await ending.call_off(tx, task, attempt, job.failure)
    else:
        await _show_wait(tx, task, attempt, problem, pulling=job.pulling)


async def _show_wait(
    tx: Transaction, task: tasks.Head, attempt: StoredAttempt, problem: str | None, *, pulling: bool
) -> None:
    if attempt.claimant and attempt.nodes > 1 and attempt.ended_at is None and attempt.stop_by is None:
        awaited = lifecycle.awaiting_nodes(attempt.job_state, attempt.job_reason)
        if awaited != task.reason:
            await tasks.change(tx, task, reason=awaited)
    elif attempt.cluster and attempt.claimant is None and attempt.ended_at is None:
        reason = lifecycle.pending_reason(attempt.cluster, attempt.job_state, attempt.job_reason, problem)
        stage = attempt.node_at and ("image" if pulling else "start")
        if (reason, stage) != (task.reason, task.stage):
            await tasks.change(tx, task, reason=reason, stage=stage)


async def _job_ended(
    tx: Transaction, task: tasks.Head, attempt: StoredAttempt, job: JobReport, console: list[str]
) -> None:
    seen = _sighting(attempt, job)
    if attempt.ended_at is None:
        failure = lifecycle.concluded(attempt.reported, job.failure, console)
        task, attempt = await ending.finish(tx, task, attempt, Outcome.FAILED, failure, now())
    elif attempt.failure and (failure := lifecycle.refined(attempt.failure, job.failure)) != attempt.failure:
        if task.failure == attempt.failure:
            task = await tasks.change(tx, task, failure=failure)
        seen["failure"] = failure
    await ending.release(tx, task, attempt, **seen)
