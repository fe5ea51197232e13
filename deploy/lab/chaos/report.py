"""What a run prints at its end. Pure."""

import itertools
from collections import Counter
from collections.abc import Iterator

from deploy.lab.chaos import quotas
from deploy.lab.chaos.evidence import Evidence, Run, Strike
from deploy.lab.chaos.plan import Kind

_SHOWN = 5


def text(evidence: Evidence, findings: dict[str, list[str]]) -> str:
    parts = {"Work": _work(evidence), "Faults": _faults(evidence), "Quotas": _quotas(evidence)}
    parts["Rules"] = _verdicts(findings)
    sections = ["\n  ".join([title, *lines]) for title, lines in parts.items()]
    count = sum(map(len, findings.values()))
    verdict = f"FAILED, with {count:,} finding{'s' * (count > 1)}" if count else "PASSED"
    return "\n\n".join(
        [*sections, f"Seed {evidence.plan.seed}, {evidence.witnessed.seconds:.0f} s: {verdict}"]
    )


def _work(evidence: Evidence) -> Iterator[str]:
    seen, stored = evidence.witnessed, evidence.stored
    attempts = [attempt for task in stored.tasks for attempt in task.attempts]
    again = Counter(each.failure.cause for each in attempts if each.failure and each.outcome == "requeued")
    events, failed = {each.id for each in seen.received}, sum(bool(call.error) for call in seen.calls)
    starts = [run.began for run in seen.runs]
    rows = {
        "Tasks": (len(stored.tasks), _counts(Counter(task.status for task in stored.tasks))),
        "Attempts": (len(attempts), f"requeued after: {_counts(again) or 'none'}"),
        "Programs run": (len(seen.runs), _counts(Counter(run.cluster for run in seen.runs))),
        "Pipelines": (len(stored.pipelines), ""),
        "Lines": (sum(len(task.lines) for task in stored.tasks), ""),
        "Scalars": (sum(len(each) for task in stored.tasks for each in task.scalars.values()), ""),
        "Models": (len(stored.models), ""),
        "Webhook events": (len(events), f"repeats: {len(seen.received) - len(events):,}"),
        "Calls to endpoints": (len(seen.calls), f"failed: {failed:,}, counted: {stored.calls_counted:,}"),
    }
    yield from (f"{name:<32}{count:>7,}  {note}".rstrip() for name, (count, note) in rows.items())
    pause = max((later - earlier for earlier, later in itertools.pairwise(starts)), default=0)
    yield f"{'Longest time with no job started':<32}{pause:>7.0f}  s"


def _faults(evidence: Evidence) -> Iterator[str]:
    jobs = {job.name: job for job in evidence.plan.jobs}

    def met(run: Run, strike: Strike) -> bool:
        return (
            strike.fault.concerns(jobs[run.name])
            and strike.began < run.last_seen
            and run.began < strike.ended
        )

    yield f"{'':<32}{'times':>7}  jobs that ran meanwhile, and depend on it"
    for kind in Kind:
        strikes = [each for each in evidence.witnessed.strikes if each.fault.kind == kind]
        count = sum(any(met(run, each) for each in strikes) for run in evidence.witnessed.runs)
        yield f"{kind:<32}{len(strikes):>7}  {count:,}"


def _quotas(evidence: Evidence) -> Iterator[str]:
    yield f"{'In tenths of a CPU':<32}{'quota':>7}  most by the jobs' notes, and by the attempts"
    for peak in quotas.peaks(evidence):
        yield f"{peak.holder:<32}{peak.quota:>7}  {peak.by_jobs}, {peak.by_attempts}"


def _verdicts(findings: dict[str, list[str]]) -> Iterator[str]:
    for title, found in findings.items():
        yield f"{'FAIL' if found else 'ok':<5}{title}"
        yield from (f"       {each}" for each in found[:_SHOWN])
        if len(found) > _SHOWN:
            yield f"       and {len(found) - _SHOWN:,} more"


def _counts(counted: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counted.most_common())
