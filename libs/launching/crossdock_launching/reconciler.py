"""Brings one cluster in line with its list of attempts, and reports what it sees until that list agrees."""

import asyncio
import logging
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from time import monotonic
from typing import Any

from crossdock_chassis.loops import Alarm, cancel
from crossdock_launching import launch
from crossdock_launching.backend import Backend, Job, Launch, Rejected, Site
from crossdock_launching.batching import batches
from crossdock_launching.planning import Sighting, Step, leading_job, next_step
from crossdock_launching.presuming import Seldom
from crossdock_launching.staging import Stager
from crossdock_proto.attempts import Cause, ClusterReport, JobReport, JobState, Outcome
from crossdock_proto.identity import Info
from crossdock_proto.launching import Assignment, ClusterWork

log = logging.getLogger(__name__)

_REPEAT_PERIOD = 2
_HEARTBEAT_PERIOD = 15
_PASS_PERIOD = 0.02
"""The least time between two passes, so that a burst of news costs one pass and one message."""
_EXIT_SECONDS = 2
"""What a job takes to end after its runner's last report."""
_LAST_WORDS = 20
"""Seconds for a runner that has outlived its node's loss to stop its command and send the output."""
_EXPLAINED = (None, Outcome.FAILED, Outcome.REQUEUED)
"""The outcomes about which the cluster may know more than the runner."""


@dataclass
class _Memory:
    """Saves queries and repeats. Losing it, as a restart does, changes no outcome."""

    touched_at: float = -math.inf
    """The last sign that a job may have been made."""
    job_known: bool = False
    submitted: bool = False
    cancelled_at: float = -math.inf
    dismissed_at: float = -math.inf
    kept_until: float = -math.inf
    """What the job left is not removed sooner."""
    stopped: bool = False
    """It was dismissed while its attempt lived, so its room is yet to be given up."""
    rendered: str | None = None
    report: JobReport | None = None
    reported_at: float = -math.inf
    followed: Job | None = None
    """What `report` was made from, if that is a live job."""


class Reconciler:
    def __init__(
        self,
        installation: str,
        work: ClusterWork,
        gateway: Info,
        make_backend: Callable[[Site], Backend],
        publish: Callable[[ClusterReport], Awaitable[None]],
        traced: Callable[[Assignment], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        self._traced = traced
        self.cluster = work.cluster
        self._name = work.name
        self._gateway = gateway
        self._publish = publish
        self._alarm = Alarm()
        self._backend = make_backend(Site(installation, work.name, self._observe_now))
        self._stager = self._backend if isinstance(self._backend, Stager) else None
        self._frees_early = isinstance(self._backend, Seldom) and self._backend.frees_early
        self._staging: set[str] = set()
        self._assignments: dict[str, Assignment] = {}
        self._listed_at = -math.inf
        self._jobs: dict[str, list[Job]] = {}
        self._first_seen: dict[str, float] = {}
        self._observed_at = -math.inf
        self._observe_at = -math.inf
        self._problem: str | None = None
        self._heartbeat_at = -math.inf
        self._memory: defaultdict[str, _Memory] = defaultdict(_Memory)
        self._released: set[str] = set()
        self._removed: set[str] = set()
        self._busy: dict[str, asyncio.Task[None]] = {}
        self._unheard: set[str] = set()

    @property
    def awaits_list(self) -> bool:
        """Whether the last whole list lacks something that has been reported."""
        return bool(self._unheard)

    def assign(self, work: ClusterWork, gateway: Info, asked_at: float) -> None:
        """Take a whole list, which the scheduler was asked for at `asked_at`."""
        listed = {each.attempt_id for each in work.assignments}
        self._released |= self._assignments.keys() - listed
        self._unheard &= listed
        self._assignments, self._gateway, self._listed_at = {}, gateway, asked_at
        self.amend(work)
        if self._stager:
            self._stager.attend(work.assignments)
        self._alarm.ring()

    def amend(self, work: ClusterWork) -> None:
        """Take a part of the list. It says nothing of the attempts that it lacks."""
        for assignment in work.assignments:
            attempt_id, memory = assignment.attempt_id, self._memory[assignment.attempt_id]
            self._assignments[attempt_id] = assignment
            if (assignment.job or assignment.claimed) and not memory.job_known:
                memory.job_known, memory.touched_at = True, monotonic()
            if assignment.job:  # It came in the same report as the script.
                memory.rendered = None
            self._compare(attempt_id)
            self._alarm.ring()

    async def run(self) -> None:
        try:
            while True:
                began = monotonic()
                if began >= self._observe_at:
                    await self._observe()
                self._stop_unwanted_staging()
                if self._problem is None:
                    self._act()
                await self._report()
                pause = _REPEAT_PERIOD if self._unheard else _HEARTBEAT_PERIOD
                await self._alarm.wait(min(pause, self._observe_at - monotonic()))
                await asyncio.sleep(began + _PASS_PERIOD - monotonic())
        finally:
            await cancel(self._busy.values())

    async def close(self) -> None:
        await self._backend.close()

    def _observe_now(self) -> None:
        self._observe_at = -math.inf
        self._alarm.ring()

    async def _observe(self) -> None:
        began, problem = monotonic(), None
        self._observe_at = began + self._backend.period
        try:
            jobs = await self._backend.observe()
        except Exception as error:
            problem = _describe(error)
        else:
            self._observed_at, self._jobs = began, {}
            for job in jobs:
                self._jobs.setdefault(job.attempt_id, []).append(job)
            seen_at = monotonic()
            self._first_seen = {each: self._first_seen.get(each, seen_at) for each in self._jobs}
            self._removed &= self._jobs.keys()
        if problem != self._problem:
            log.warning(problem or "the cluster answers again", extra={"cluster": self._name})
            self._problem, self._heartbeat_at = problem, -math.inf

    def _act(self) -> None:
        for attempt_id, assignment in self._assignments.items():
            report = self._memory[attempt_id].report
            if attempt_id not in self._busy and not (report and report.state == JobState.ENDED):
                self._take_step(assignment)
        self._tidy()

    def _stop_unwanted_staging(self) -> None:
        for attempt_id in list(self._staging):
            assignment = self._assignments.get(attempt_id)
            if assignment is None or assignment.wanted == "gone":
                self._staging.remove(attempt_id)
                self._busy[attempt_id].cancel()

    def _tidy(self) -> None:
        """Only what the list no longer has is removed, so its failure has been saved by then."""
        unlisted = self._jobs.keys() - self._assignments.keys()
        # A job seen after the list was asked for may belong to an attempt that is newer than the list.
        strays = {each for each in unlisted if self._first_seen[each] < self._listed_at}
        for attempt_id in (self._released | strays) - self._removed:
            if attempt_id in self._assignments or attempt_id in self._busy:
                continue
            memory, jobs = self._memory[attempt_id], self._jobs.get(attempt_id, [])
            if any(job.state != JobState.ENDED for job in jobs):
                self._cancel(attempt_id, memory)
            elif max(memory.touched_at, memory.kept_until) < self._observed_at:
                memory.touched_at = monotonic()
                self._start(attempt_id, self._remove(attempt_id, jobs))
        for attempt_id in self._memory.keys() - self._assignments.keys() - self._jobs.keys() - self._released:
            del self._memory[attempt_id]

    def _take_step(self, assignment: Assignment) -> None:
        attempt_id = assignment.attempt_id
        memory, jobs = self._memory[attempt_id], self._jobs.get(attempt_id, [])
        job = leading_job(jobs)
        seen = Sighting(jobs, memory.touched_at < self._observed_at, memory.submitted, self._frees_early)
        match next_step(assignment, seen):
            case Step.SUBMIT:
                self._start(attempt_id, self._submit(assignment, memory))
            case Step.FOLLOW if job and job != memory.followed:
                reason = job.reason and job.reason[:1000]
                self._note(
                    attempt_id, job.state, job=job.id, reason=reason, pulling=job.pulling, failure=job.doomed
                )
                memory.followed = job
            case Step.CANCEL:
                self._cancel(attempt_id, memory)
            case Step.DISMISS if monotonic() - memory.dismissed_at >= self._backend.period or (
                assignment.outcome and memory.stopped
            ):
                memory.dismissed_at, memory.stopped = monotonic(), False
                self._start(attempt_id, self._dismiss(assignment, memory))
            case Step.CONCLUDE if assignment.outcome in _EXPLAINED:
                self._start(attempt_id, self._conclude(assignment, job))
            case Step.CONCLUDE:
                self._note(attempt_id, JobState.ENDED, job=job and job.id)

    def _start(self, attempt_id: str, action: Coroutine[Any, Any, None]) -> None:
        async def finish() -> None:
            try:
                await action
            except Exception as error:
                log.warning(_describe(error), extra={"cluster": self._name, "attempt": attempt_id})
                self._memory[attempt_id].touched_at = monotonic()  # So it is tried again after the next read.
            finally:
                del self._busy[attempt_id]
                self._alarm.ring()

        self._busy[attempt_id] = asyncio.create_task(finish())

    async def _submit(self, assignment: Assignment, memory: _Memory) -> None:
        attempt_id = assignment.attempt_id
        try:
            described = launch.describe(assignment, self.cluster, self._gateway)
            with self._traced(assignment):
                if self._stager:
                    await self._stage(self._stager, described)
                submitted = await self._backend.submit(described)
        except Rejected as rejection:
            memory.rendered = rejection.rendered
            self._note(attempt_id, JobState.ENDED, failure=rejection.failure)
        except Exception as error:
            self._note(attempt_id, JobState.WAITING, reason=_describe(error))
            raise
        else:
            memory.submitted = memory.job_known = True
            memory.touched_at, memory.rendered = monotonic(), submitted.rendered
            self._note(attempt_id, JobState.WAITING, job=submitted.job)

    async def _stage(self, stager: Stager, described: Launch) -> None:
        attempt_id = described.assignment.attempt_id

        def tell(reason: str) -> None:
            self._note(attempt_id, JobState.WAITING, reason=reason[:1000])
            self._alarm.ring()

        self._staging.add(attempt_id)
        try:
            await stager.stage(described, tell)
        finally:
            self._staging.discard(attempt_id)

    def _cancel(self, attempt_id: str, memory: _Memory) -> None:
        async def cancel_all(jobs: list[Job]) -> None:
            for job in jobs:
                if job.state != JobState.ENDED:
                    await self._backend.cancel(job)

        if monotonic() - memory.cancelled_at >= self._backend.period:
            memory.cancelled_at = monotonic()
            self._start(attempt_id, cancel_all(self._jobs[attempt_id]))

    async def _dismiss(self, assignment: Assignment, memory: _Memory) -> None:
        """Should the job linger after all, a later read shows it as a stray, and it is cancelled then."""
        attempt_id, failure = assignment.attempt_id, None
        job_id = assignment.job or (memory.report and memory.report.job)
        unseen = [Job(attempt_id, job_id, JobState.WAITING)] if job_id else []
        memory.cancelled_at = monotonic()
        if assignment.wanted == "gone":
            for job in self._jobs.get(attempt_id) or unseen:
                await self._backend.cancel(job)
        else:
            await asyncio.sleep(_EXIT_SECONDS)
        if assignment.outcome is None:
            memory.stopped = True  # Only the cluster can say how it ended.
            return
        if assignment.claimed and assignment.outcome in _EXPLAINED:
            failure = await self._backend.explain(assignment, None)
        self._note(attempt_id, JobState.ENDED, job=job_id, failure=failure)

    async def _conclude(self, assignment: Assignment, job: Job | None) -> None:
        failure = await self._backend.explain(assignment, job)
        if failure and failure.cause == Cause.NODE_LOST:
            self._memory[assignment.attempt_id].kept_until = monotonic() + _LAST_WORDS
        self._note(assignment.attempt_id, JobState.ENDED, job=job and job.id, failure=failure)

    async def _remove(self, attempt_id: str, jobs: list[Job]) -> None:
        await self._backend.remove(attempt_id, jobs)
        self._released.discard(attempt_id)
        self._removed.add(attempt_id)

    def _note(self, attempt_id: str, state: JobState, **seen: Any) -> None:
        memory = self._memory[attempt_id]
        rendered = memory.rendered and memory.rendered[: 100 * 1024]
        report = JobReport(attempt_id=attempt_id, state=state, rendered=rendered, **seen)
        memory.followed = None
        if report != memory.report:
            memory.report, memory.reported_at = report, -math.inf
            self._compare(attempt_id)

    def _compare(self, attempt_id: str) -> None:
        assignment, report = self._assignments.get(attempt_id), self._memory[attempt_id].report
        if assignment and report and not _agrees(assignment, report):
            self._unheard.add(attempt_id)
        else:
            self._unheard.discard(attempt_id)

    async def _report(self) -> None:
        at, due = monotonic(), []
        for memory in map(self._memory.__getitem__, self._unheard):
            if memory.report and at - memory.reported_at >= _REPEAT_PERIOD:
                memory.reported_at = at
                due.append(memory.report)
        if due or at - self._heartbeat_at >= _HEARTBEAT_PERIOD:
            self._heartbeat_at = at
            for batch in list(batches(due)) or [[]]:
                await self._publish(ClusterReport(jobs=batch, problem=self._problem))


def _agrees(assignment: Assignment, report: JobReport) -> bool:
    if report.state == JobState.ENDED or (report.failure and not assignment.outcome):
        return False
    recorded = (assignment.job_state, assignment.job, assignment.job_reason)
    return recorded == (report.state, report.job or assignment.job, report.reason)


def _describe(error: Exception) -> str:
    return (str(error) or type(error).__name__).replace("\0", "")[:1000]
