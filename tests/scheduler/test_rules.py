"""What is refused at once, and when a task is run again."""

import pytest

from crossdock_chassis.problems import Forbidden, Invalid
from crossdock_proto.attempts import Failure
from crossdock_proto.resources import Resources
from crossdock_proto.setup import Setup
from crossdock_scheduler.policy.retrying import Allowance, Try, final_failure
from crossdock_scheduler.policy.rules import Rules
from crossdock_scheduler.policy.snapshot import Ask

RULES = Rules(
    Setup.model_validate(
        {
            "clusters": {
                "first": {"kind": "host", "capacity": {"gpu": 1, "cpu": 8}},
                "second": {"kind": "host", "capacity": {"gpu": 2, "cpu": 4, "memory": "8Gi"}},
            },
            "queues": {
                "both": {
                    "resources": {"gpu": 0.5},
                    "time_limit": "1h",
                    "targets": [{"cluster": "first"}, {"cluster": "second"}],
                },
                "capped": {"maximum": {"cpu": 2}, "targets": [{"cluster": "first"}]},
            },
            "teams": {
                "red": {"queues": ["both", "capped"]},
                "blue": {"queues": ["capped"]},
                "small": {"queues": ["both"], "guaranteed": {"gpu": 0.5}, "limit": {"gpu": 1}},
            },
        }
    )
)


def test_the_queue_fills_in_what_a_task_leaves_out():
    needs = RULES.check(Ask("red", "ada", "both", memory=2**30))
    assert (needs.resources, needs.time_limit) == (Resources(gpu=0.5, cpu=1, memory=2**30), 3600)


@pytest.mark.parametrize(
    ("team", "queue", "ask", "message"),
    [
        (
            "red",
            "both",
            {"gpu": 3},
            '3 GPU, 1 CPU can never fit on queue "both": "first" has 1 GPU; "second" has 2',
        ),
        ("red", "both", {"gpu": 2, "cpu": 6}, '"first" has 1 GPU; "second" has 4 CPU'),
        ("red", "both", {"gpu": 1, "nodes": 3}, "3 nodes of 1 GPU, 1 CPU can never fit"),
        ("red", "both", {"cpu": 5e-324}, "at least 0.001 CPU"),
        ("red", "both", {"gpu": 1e-7}, "the least share of a GPU is 0.001"),
        ("red", "both", {"gpu": 1.5}, "neither a share of one GPU nor a whole number"),
        (
            "red",
            "both",
            {"time_limit": 7200},
            'a time limit of 2h is more than queue "both" allows, which is 1h',
        ),
        ("red", "capped", {"cpu": 3}, '3 CPU is more than queue "capped" allows, which is 2 CPU'),
        ("red", "capped", {"cluster": "second"}, 'cluster "second" does not serve queue "capped"'),
        ("red", "both", {"preemptible": False}, 'more than the guarantee of team "red", which is 0 GPU'),
        ("small", "both", {"gpu": 2}, '2 GPU is more than the limit of team "small", which is 1 GPU'),
        (
            "small",
            "both",
            {"gpu": 1, "preemptible": False},
            'the guarantee of team "small", which is 0.5 GPU',
        ),
    ],
)
def test_what_could_never_run_is_refused(team, queue, ask, message):
    with pytest.raises(Invalid, match=message):
        RULES.check(Ask(team, "ada", queue, **ask))


def test_a_queue_is_for_the_teams_that_it_is_granted_to():
    with pytest.raises(Forbidden):
        RULES.check(Ask("blue", "ada", "both"))
    with pytest.raises(Invalid, match='queue "Capped" does not exist; did you mean "capped"'):
        RULES.check(Ask("blue", "ada", "Capped"))


MOVED = Try("preempted", moved=True)


@pytest.mark.parametrize(
    ("tries", "allowed", "ending"),
    [
        ([Try("exit_code")], {}, "it broke"),
        ([Try("exit_code")] * 2, {"retries": 2}, None),
        ([Try("exit_code"), Try("out_of_memory"), Try("code")], {"retries": 2}, "it broke"),
        ([Try("image")], {"retries": 2}, "it broke"),
        ([Try("rejected")], {"retries": 2}, "it broke"),
        ([Try("node_lost"), Try("lost")], {}, None),
        ([Try("node_lost")], {"requeue": False}, "it broke"),
        ([Try("node_lost")] * 3, {}, "it broke; given up after 3 attempts with no new checkpoint"),
        ([Try("lost", step=5)] * 4, {}, "it broke; given up after 3 attempts with no new checkpoint"),
        ([Try("lost", step=step) for step in range(4)], {}, None),
        ([Try("lost", step=step) for step in range(5)], {}, "it broke; given up after 5 faults"),
        ([MOVED] * 50 + [Try("lost")], {}, None),
        ([MOVED], {"requeue": False}, "it broke"),
        ([Try("withdrawn", moved=True, ran=False)], {"requeue": False}, None),
        ([Try("time_limit")], {}, "it broke"),
        ([Try("time_limit", step=step) for step in range(50)], {}, None),
        (
            [Try("time_limit", step=step) for step in range(100)],
            {},
            "it broke; given up after 100 time limits",
        ),
    ],
)
def test_which_endings_are_run_again(tries, allowed, ending):
    allowance = Allowance(**{"requeue": True, "retries": 0, "fault_retries": 4} | allowed)
    failure = final_failure(Failure(cause=tries[-1].cause, message="it broke"), tries, allowance)
    assert (failure and failure.message) == ending
