"""The checker. Each rule yields its findings, from the evidence alone. Pure."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from crossdock_proto.attempts import Attempt, Cause, Outcome
from deploy.lab.chaos import quotas
from deploy.lab.chaos.evidence import Call, Evidence, Run, StoredTask, Strike
from deploy.lab.chaos.plan import Kind
from deploy.lab.chaos.traffic import WORDS

_ENDS = {"complete": "completed", "fail once": "completed", "fail": "failed", "be aborted": "aborted"}
_UNCOUNTED_SECONDS = 3
"""A router that is killed loses the counts of its last second, or a little more on a busy machine."""


def tasks_ended(evidence: Evidence) -> Iterator[str]:
    named: defaultdict[str, list[StoredTask]] = defaultdict(list)
    for task in evidence.stored.tasks:
        named[task.name].append(task)
    accepted, runs = evidence.witnessed.accepted, _runs_by_task(evidence)
    for job in evidence.plan.jobs:
        tasks = named.pop(job.name, [])
        if (job.pipeline or job.name) not in accepted:
            yield f"{job.name} was never accepted"
        elif len(tasks) != 1 or tasks[0].id != accepted.get(job.name, tasks[0].id):
            yield f"{job.name} was accepted once, and is stored as {[task.id for task in tasks]}"
        elif tasks[0].status != _ENDS[job.fate]:
            yield f"{job.name} was to {job.fate}, and is {tasks[0].status}: {tasks[0].reason}"
        elif tasks[0].status == "completed" and [run.status for run in runs[tasks[0].id][-1:]] != [0]:
            yield f"{job.name} is completed, but its program did not run to its end"
    for name in named:
        yield f"nobody sent the task {name}"


def ran_once(evidence: Evidence) -> Iterator[str]:
    attempts = {(task.id, each.id) for task in evidence.stored.tasks for each in task.attempts}
    for runs in _runs_by_task(evidence).values():
        name = runs[0].name
        for (task_id, attempt_id), count in Counter((run.task_id, run.attempt_id) for run in runs).items():
            if (task_id, attempt_id) not in attempts:
                yield f"{name} ran under the attempt {attempt_id}, which is not recorded"
            elif count > 1:
                yield f"{name} ran {count} times under the attempt {attempt_id}"
        for earlier, later in itertools.pairwise(runs):
            if later.began < earlier.last_seen:
                yield f"{name} ran twice at the same time"


def pipelines_in_order(evidence: Evidence) -> Iterator[str]:
    runs, statuses = evidence.witnessed.runs, evidence.stored.pipelines
    done = {run.name: run.last_seen for run in runs if run.status == 0}
    began = {run.name: run.began for run in reversed(runs)}
    for name in sorted({job.pipeline for job in evidence.plan.jobs if job.pipeline}):
        if (status := statuses.get(evidence.witnessed.accepted.get(name, ""), "missing")) != "completed":
            yield f"{name} is {status}"
    for job in evidence.plan.jobs:
        for parent in job.parents if job.name in began else ():
            if parent not in done or began[job.name] < done[parent]:
                yield f"{job.name} began before its parent {parent} had completed"


def quotas_held(evidence: Evidence) -> Iterator[str]:
    for peak in quotas.peaks(evidence):
        for held, account in ((peak.by_jobs, "the jobs' notes"), (peak.by_attempts, "the attempts")):
            if held > peak.quota:
                yield f"{peak.holder} held {held} of {peak.quota}, by {account}"


def use_is_zero(evidence: Evidence) -> Iterator[str]:
    for cluster, cpus in evidence.stored.cpus_in_use.items():
        if cpus:
            yield f"{cpus:g} CPU of {cluster} is still in use"
    for task in evidence.stored.tasks:
        if not all(attempt.released_at for attempt in task.attempts):
            yield f"an attempt of {task.name} still holds room"


def lines_once(evidence: Evidence) -> Iterator[str]:
    for run, task, attempt in _attempted(evidence):
        kept = [line for line in task.lines if line.split()[1] == run.id]
        if problem := _differs(run.lines, kept, attempt):
            yield f"the console of {run.name}, attempt {attempt.number}, {problem}"
    known = {(run.task_id, run.id) for run in evidence.witnessed.runs}
    for task in evidence.stored.tasks:
        if any((task.id, line.split()[1]) not in known for line in task.lines):
            yield f"the console of {task.name} has lines that it did not print"


def scalars_once(evidence: Evidence) -> Iterator[str]:
    for run, task, attempt in _attempted(evidence):
        if problem := _differs(list(enumerate(run.values)), task.scalars.get(run.id, []), attempt):
            yield f"the curve of {run.name}, attempt {attempt.number}, {problem}"


def models_once(evidence: Evidence) -> Iterator[str]:
    stored = {model.id: model for model in evidence.stored.models}
    offered = {(run.task_id, run.digest) for run in evidence.witnessed.runs}
    for run in evidence.witnessed.runs:
        model = stored.get(run.model_id or "")
        if run.model_id and not (model and (model.task_id, model.digest) == (run.task_id, run.digest)):
            yield f"the model {run.model_id} of {run.name} is {f'not its weights: {model.digest}' if model else 'gone'}"
    for (task_id, digest), count in Counter((each.task_id, each.digest) for each in stored.values()).items():
        if count > 1 or (task_id, digest) not in offered:
            yield f"the task {task_id} has {count} models of {digest}, which it did not register so"


def webhooks_arrived(evidence: Evidence) -> Iterator[str]:
    witnessed, feed = evidence.witnessed, evidence.stored.feed
    taken = {event.id for event in witnessed.received}
    for event in feed:
        if event.id not in taken:
            yield f"{event.type} of {event.subject} is in the feed, and did not arrive"
    for event_id, count in Counter(event.id for event in feed).items():
        if count > 1:
            yield f"the event {event_id} is in the feed {count} times"
    # What follows from the outside records alone, so that an event that was never made is missed too.
    jobs = {job.name: job for job in evidence.plan.jobs}
    due = {("pipeline.completed", id_) for name, id_ in witnessed.accepted.items() if name not in jobs}
    for run in witnessed.runs:
        due |= {("task.created", run.task_id), (f"task.{_ENDS[jobs[run.name].fate]}", run.task_id)}
        due |= {(f"attempt.{verb}", run.attempt_id) for verb in ("placed", "ended", "released")}
        due |= {("model.registered", run.model_id)} if run.model_id else set()
    arrived = Counter(
        (each.type, each.subject) for each in {each.id: each for each in witnessed.received}.values()
    )
    for name, subject in sorted(due):
        if (count := arrived[f"crossdock.{name}.v1", subject]) != 1:
            yield f"{count} different events said {name} of {subject}"


def inference_went_on(evidence: Evidence) -> Iterator[str]:
    calls = evidence.witnessed.calls
    struck = [each for each in evidence.witnessed.strikes if each.fault.target == "inference-router"]
    killed = [each for each in struck if each.fault.kind != Kind.FREEZE]
    for call in calls:
        if call.error is None and call.answer not in [f"{word} {call.prompt}" for word in WORDS]:
            yield f"the call {call.prompt} got the answer {call.answer}"
        if call.error and not _near(call, struck):
            yield f"a call failed at {call.began:.0f}, while no router was struck: {call.error}"
    sure = sum(not (call.error or _near(call, killed, _UNCOUNTED_SECONDS)) for call in calls)
    if not sure <= evidence.stored.calls_counted <= len(calls):
        yield f"{evidence.stored.calls_counted} calls were counted, and not from {sure} to {len(calls)}"


def nothing_left(evidence: Evidence) -> Iterator[str]:
    return (f"{each} is left" for each in evidence.witnessed.leftovers)


def no_errors(evidence: Evidence) -> Iterator[str]:
    yield from evidence.witnessed.troubles
    yield from (f"a dead letter in {each}" for each in evidence.stored.dead_letters)


def proves_something(evidence: Evidence) -> Iterator[str]:
    witnessed, struck = evidence.witnessed, [strike.fault for strike in evidence.witnessed.strikes]
    for fault in evidence.plan.faults:
        if fault not in struck:
            yield f"{fault.kind} ({fault.target}) did not take place"
    for cluster in evidence.plan.clusters:
        if not any(run.cluster == cluster and run.status == 0 for run in witnessed.runs):
            yield f"no job completed on {cluster}"
    # A task takes up to two units, so a quota with one to spare has refused some.
    filled = [peak for peak in quotas.peaks(evidence) if peak.by_attempts >= peak.quota - 1]
    if not any(2 * peak.by_jobs >= peak.quota for peak in filled):
        yield "the jobs never filled a quota"
    if not any(run.model_id for run in witnessed.runs):
        yield "no job stored a model"
    for word in WORDS:
        if not any(call.answer and call.answer.startswith(word) for call in witnessed.calls):
            yield f"no call was answered by the {word} model"


RULES: dict[str, Callable[[Evidence], Iterator[str]]] = {
    "Every accepted task ended, as it was meant to": tasks_ended,
    "None ran twice without a new attempt": ran_once,
    "Every pipeline completed, in order": pipelines_in_order,
    "No quota was exceeded": quotas_held,
    "Use is back at zero": use_is_zero,
    "Every line is there once": lines_once,
    "Every scalar is there once": scalars_once,
    "Every model is there once": models_once,
    "Every webhook arrived": webhooks_arrived,
    "Inference went on, and was counted": inference_went_on,
    "No job, pod or process is left": nothing_left,
    "No error reached a client, and no service gave up": no_errors,
    "The run did all that it set out to": proves_something,
}


def check(evidence: Evidence) -> dict[str, list[str]]:
    """The findings of each rule."""
    return {title: list(rule(evidence)) for title, rule in RULES.items()}


def _runs_by_task(evidence: Evidence) -> defaultdict[str, list[Run]]:
    runs = defaultdict(list)
    for run in evidence.witnessed.runs:
        runs[run.task_id].append(run)
    return runs


def _attempted(evidence: Evidence) -> Iterator[tuple[Run, StoredTask, Attempt]]:
    recorded = {(task.id, each.id): (task, each) for task in evidence.stored.tasks for each in task.attempts}
    for run in evidence.witnessed.runs:
        if found := recorded.get((run.task_id, run.attempt_id)):
            yield run, *found


def _differs(noted: Sequence[object], kept: Sequence[object], attempt: Attempt) -> str | None:
    """An attempt that ended by its program's exit has acknowledged all of its output.

    One that was stopped may lack the end of it, or have one item that the program had no time to note.
    """
    whole = attempt.outcome == Outcome.COMPLETED or (
        attempt.failure and attempt.failure.cause == Cause.EXIT_CODE
    )
    if whole:
        same = list(kept) == list(noted)
    else:
        same = list(kept[: len(noted)]) == list(noted[: len(kept)]) and len(kept) <= len(noted) + 1
    return None if same else f"has {len(kept)} items that are not the {len(noted)} that the job noted"


def _near(call: Call, strikes: list[Strike], before: float = 0) -> bool:
    return any(strike.began - before <= call.ended and call.began <= strike.ended for strike in strikes)
