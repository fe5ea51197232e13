"""The most that each team, user and cluster held at once, by the jobs' account and by Crossdock's. Pure."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from deploy.lab.chaos.evidence import Evidence
from deploy.lab.chaos.plan import QUOTAS, Job

Span = tuple[Job, float, float]


@dataclass(frozen=True)
class Peak:
    holder: str
    quota: int
    by_jobs: int
    """A job counts from its first note to its last, which lie within the time that it held room."""
    by_attempts: int


def peaks(evidence: Evidence) -> list[Peak]:
    jobs = {job.name: job for job in evidence.plan.jobs}
    ran = [(jobs[run.name], run.began, run.last_seen) for run in evidence.witnessed.runs]
    held = [
        (
            jobs[task.name],
            each.created_at.timestamp(),
            each.released_at.timestamp() if each.released_at else math.inf,
        )
        for task in evidence.stored.tasks
        if task.name in jobs
        for each in task.attempts
    ]
    return [
        Peak(f"{kind} {name}", quota, _most(ran, kind, name), _most(held, kind, name))
        for kind, quotas in QUOTAS.items()
        for name, quota in quotas.items()
        if kind != "cluster" or name in evidence.plan.clusters
    ]


def _most(spans: Iterable[Span], kind: str, name: str) -> int:
    changes = [
        change
        for job, began, ended in spans
        if getattr(job, kind) == name
        for change in ((began, job.units), (ended, -job.units))
    ]
    held = most = 0
    for _, change in sorted(changes):
        held += change
        most = max(most, held)
    return most
