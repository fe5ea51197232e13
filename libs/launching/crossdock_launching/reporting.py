"""Sends one cluster's reports in order, so that its reconciler never waits for the control plane."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from crossdock_chassis.loops import Alarm
from crossdock_chassis.problems import Refusal
from crossdock_launching.batching import batches
from crossdock_proto.attempts import ClusterReport, JobReport

log = logging.getLogger(__name__)

_RETRY_PERIOD = 1


class Reporter:
    def __init__(self, send: Callable[[ClusterReport], Awaitable[object]]) -> None:
        self._send = send
        self._jobs: dict[str, JobReport] = {}
        self._problem: str | None = None
        self._alarm = Alarm()

    async def take(self, report: ClusterReport) -> None:
        """What has yet to be sent gives way to a later word on the same attempt."""
        self._jobs |= {job.attempt_id: job for job in report.jobs}
        self._problem = report.problem
        self._alarm.ring()

    async def run(self) -> None:
        refused = None
        while await self._alarm.wait():
            jobs, self._jobs = self._jobs, {}
            try:
                for batch in list(batches(jobs.values())) or [[]]:
                    await self._send(ClusterReport(jobs=batch, problem=self._problem))
            except Refusal as refusal:
                if str(refusal) != refused:
                    log.warning("cannot report: %s", refusal)
                refused = str(refusal)
                # The reconciler repeats what is still true of the jobs. Only the heartbeat is ours to repeat.
                await asyncio.sleep(_RETRY_PERIOD)
                self._alarm.ring()
            else:
                refused = None
