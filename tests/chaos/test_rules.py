"""The checker passes a sound record, and each rule finds what is doctored into it."""

from datetime import UTC, datetime

import pytest

from crossdock_proto.attempts import Attempt, Failure
from crossdock_proto.base import new_id
from deploy.lab.chaos import plan, report, rules
from deploy.lab.chaos.evidence import (
    Call,
    Event,
    Evidence,
    Run,
    Stored,
    StoredModel,
    StoredTask,
    Strike,
    Witnessed,
)
from deploy.lab.chaos.plan import Fault, Job, Kind, Plan

ROUTER = Fault(kind=Kind.KILL, target="inference-router", seconds=1)


def event(name, subject):
    return Event(id=new_id(), type=f"crossdock.{name}.v1", subject=subject)


def add_task(evidence, name, began, **fields):
    """It takes two of the four units of team blue, for five seconds."""
    usual = {"team": "blue", "user": "cyd", "cluster": "host", "units": 2, "priority": 0, "fate": "complete"}
    evidence.plan.jobs.append(Job(name=name, seconds=5, lines=3, model_bytes=1, **usual | fields))
    run_id, task_id, attempt_id, model_id = (new_id() for _ in range(4))
    lines, values = [f"chaos {run_id} {step}" for step in range(3)], [1.0, 2.0, 3.0]
    ids = {"id": run_id, "task_id": task_id, "attempt_id": attempt_id, "model_id": model_id}
    noted = {"began": began, "last_seen": began + 5, "status": 0, "lines": lines, "values": values}
    evidence.witnessed.runs.append(Run(name=name, cluster="host", digest=name, **ids, **noted))
    evidence.witnessed.accepted[fields.get("pipeline", name)] = "pipeline" if fields else task_id
    placed, released = (datetime.fromtimestamp(at, UTC) for at in (began - 1, began + 6))
    attempt = Attempt(id=attempt_id, number=1, outcome="completed", created_at=placed, released_at=released)
    output = {"lines": lines[:], "scalars": {run_id: list(enumerate(values))}}
    evidence.stored.tasks.append(
        StoredTask(id=task_id, name=name, status="completed", attempts=[attempt], **output)
    )
    evidence.stored.models.append(StoredModel(id=model_id, task_id=task_id, digest=name))
    evidence.stored.feed += [
        *(event(f"task.{verb}", task_id) for verb in ("created", "started", "completed")),
        *(event(f"attempt.{verb}", attempt_id) for verb in ("placed", "ended", "released")),
        event("model.registered", model_id),
    ]


@pytest.fixture
def sound():
    calls = [
        Call(began=1, ended=2, prompt="a", answer="first a"),
        Call(began=51, ended=52, prompt="b", error="reset"),
        Call(began=60, ended=61, prompt="c", answer="second c"),
    ]
    evidence = Evidence(
        plan=Plan(seed=1, clusters=["host"], jobs=[], faults=[ROUTER]),
        witnessed=Witnessed(calls=calls, strikes=[Strike(fault=ROUTER, what="one", began=50, ended=55)]),
        stored=Stored(pipelines={"pipeline": "completed"}, cpus_in_use={"host": 0}, calls_counted=2),
    )
    add_task(evidence, "alone", 10)
    add_task(evidence, "parent", 11, pipeline="chain")
    add_task(evidence, "child", 30, pipeline="chain", parents=["parent"])
    evidence.stored.feed.append(event("pipeline.completed", "pipeline"))
    evidence.witnessed.received = [*evidence.stored.feed, evidence.stored.feed[0]]
    return evidence


def change(record, **fields):
    for name, value in fields.items():
        setattr(record, name, value)


def run(evidence, number=0):
    return evidence.witnessed.runs[number]


def task(evidence, number=0):
    return evidence.stored.tasks[number]


def run_again(evidence, **fields):
    again = {"id": "again", "began": 100, "last_seen": 101, "lines": [], "values": []} | fields
    evidence.witnessed.runs.append(run(evidence).model_copy(update=again))


def lose_event(evidence, name, *, from_the_feed_too):
    lost = next(each for each in evidence.stored.feed if name in each.type)
    evidence.witnessed.received = [each for each in evidence.witnessed.received if each != lost]
    if from_the_feed_too:
        evidence.stored.feed.remove(lost)


DOCTORED = [
    (rules.tasks_ended, "never accepted", lambda e: e.witnessed.accepted.pop("alone")),
    (rules.tasks_ended, "is stored as []", lambda e: e.stored.tasks.pop(0)),
    (rules.tasks_ended, "is stored as", lambda e: e.stored.tasks.append(task(e, 1))),
    (rules.tasks_ended, "is running", lambda e: change(task(e), status="running")),
    (rules.tasks_ended, "is failed", lambda e: change(task(e), status="failed")),
    (rules.tasks_ended, "did not run to its end", lambda e: change(run(e), status=None)),
    (rules.tasks_ended, "did not run to its end", lambda e: e.witnessed.runs.pop(0)),
    (rules.tasks_ended, "nobody sent", lambda e: e.plan.jobs.pop(0)),
    (rules.ran_once, "ran 2 times", run_again),
    (rules.ran_once, "not recorded", lambda e: run_again(e, attempt_id="unknown")),
    (rules.ran_once, "at the same time", lambda e: run_again(e, began=12)),
    (rules.pipelines_in_order, "chain is running", lambda e: e.stored.pipelines.update(pipeline="running")),
    (rules.pipelines_in_order, "before its parent", lambda e: change(run(e, 2), began=15)),
    (rules.quotas_held, "blue held 6 of 4, by the jobs' notes", lambda e: change(run(e, 2), began=12)),
    (
        rules.quotas_held,
        "blue held 6 of 4, by the attempts",
        lambda e: change(task(e, 2).attempts[0], created_at=task(e).attempts[0].created_at),
    ),
    (rules.use_is_zero, "still in use", lambda e: e.stored.cpus_in_use.update(host=0.1)),
    (rules.use_is_zero, "still holds room", lambda e: change(task(e).attempts[0], released_at=None)),
    (rules.lines_once, "has 2 items", lambda e: task(e).lines.pop()),
    (rules.lines_once, "has 4 items", lambda e: task(e).lines.append(task(e).lines[-1])),
    (rules.lines_once, "has 3 items", lambda e: task(e).lines.reverse()),
    (rules.lines_once, "did not print", lambda e: task(e).lines.append(task(e, 1).lines[0])),
    (rules.scalars_once, "has 0 items", lambda e: task(e).scalars.clear()),
    (rules.scalars_once, "has 4 items", lambda e: task(e).scalars[run(e).id].append((2, 3.0))),
    (rules.scalars_once, "has 3 items", lambda e: change(run(e), values=[1.0, 2.0, 4.0])),
    (rules.models_once, "is gone", lambda e: e.stored.models.pop()),
    (rules.models_once, "not its weights", lambda e: change(e.stored.models[0], digest="other")),
    (
        rules.models_once,
        "has 2 models",
        lambda e: e.stored.models.append(e.stored.models[0].model_copy(update={"id": "twin"})),
    ),
    (rules.webhooks_arrived, "did not arrive", lambda e: lose_event(e, "started", from_the_feed_too=False)),
    (rules.webhooks_arrived, "0 different", lambda e: lose_event(e, "released", from_the_feed_too=True)),
    (rules.webhooks_arrived, "feed 2 times", lambda e: e.stored.feed.append(e.stored.feed[0])),
    (
        rules.webhooks_arrived,
        "2 different",
        lambda e: e.witnessed.received.append(event("task.completed", task(e).id)),
    ),
    (rules.inference_went_on, "got the answer", lambda e: change(e.witnessed.calls[0], answer="first c")),
    (rules.inference_went_on, "no router was struck", lambda e: e.witnessed.strikes.clear()),
    (rules.inference_went_on, "1 calls were counted", lambda e: change(e.stored, calls_counted=1)),
    (rules.inference_went_on, "4 calls were counted", lambda e: change(e.stored, calls_counted=4)),
    (rules.nothing_left, "pod/x is left", lambda e: e.witnessed.leftovers.append("pod/x")),
    (rules.no_errors, "internal error", lambda e: e.witnessed.troubles.append("internal error")),
    (rules.no_errors, "dead letter", lambda e: e.stored.dead_letters.append("scheduler")),
    (rules.proves_something, "did not take place", lambda e: e.witnessed.strikes.clear()),
    (rules.proves_something, "no job completed on slurm", lambda e: e.plan.clusters.append("slurm")),
    (rules.proves_something, "never filled a quota", lambda e: e.witnessed.runs.clear()),
    (rules.proves_something, "never filled a quota", lambda e: e.stored.tasks.pop(0)),
    (rules.proves_something, "no job stored a model", lambda e: e.witnessed.runs.clear()),
    (rules.proves_something, "by the second model", lambda e: e.witnessed.calls.pop()),
]


def test_a_sound_record_passes(sound):
    findings = rules.check(sound)
    assert not any(findings.values())
    assert report.text(sound, findings).endswith("PASSED")


@pytest.mark.parametrize(("rule", "words", "doctor"), DOCTORED)
def test_a_rule_finds_what_is_doctored(sound, rule, words, doctor):
    doctor(sound)
    assert any(words in finding for finding in rule(sound)), list(rule(sound))


def test_every_rule_is_tried_and_a_finding_fails_the_report(sound):
    assert {rule for rule, _, _ in DOCTORED} == set(rules.RULES.values())
    sound.witnessed.leftovers.append("pod/x")
    printed = report.text(sound, rules.check(sound))
    assert "FAIL No job, pod or process is left\n         pod/x is left" in printed
    assert printed.endswith("FAILED, with 1 finding")


def test_an_attempt_that_was_lost_may_lack_the_end_of_its_output_but_not_the_middle(sound):
    change(task(sound).attempts[0], outcome="requeued", failure=Failure(cause="lost", message="gone"))
    first, _, third = run(sound).lines
    task(sound).lines = [first]
    assert not list(rules.lines_once(sound))
    task(sound).lines = [first, third]
    assert list(rules.lines_once(sound))


def test_a_seed_fixes_the_plan_and_a_full_one_has_every_fault_for_every_service():
    made, again, other = (plan.make(seed, 1000, list(plan.SHARES)) for seed in (1, 1, 2))
    assert made == again
    assert (made.jobs, made.faults) != (other.jobs, other.faults)
    assert {fault.kind for fault in made.faults} == set(Kind)
    for kind in (Kind.KILL, Kind.KILL_BOTH, Kind.FREEZE):
        assert len({fault.target for fault in made.faults if fault.kind == kind}) == 11
    assert {fault.kind for fault in plan.make(1, 20, list(plan.SHARES)).faults} == set(Kind)
