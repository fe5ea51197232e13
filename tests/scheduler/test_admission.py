"""Who gets room."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crossdock_chassis.problems import Forbidden, Invalid
from crossdock_proto.resources import Resources
from crossdock_proto.setup import Setup
from crossdock_scheduler.admission import Place, Wait, Waiting, check_grant, decide, request

SETUP = Setup.model_validate(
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
        "teams": {"red": {"queues": ["both", "capped"]}, "blue": {"queues": ["capped"]}},
    }
)


def task(queue="both", team="red", cluster=None, **resources):
    return Waiting("id", team, queue, cluster, Resources(**resources), None)


def places(*waiting, **used):
    decisions = decide(SETUP, waiting, {name: Resources(**amounts) for name, amounts in used.items()})
    return [each.target.cluster if isinstance(each, Place) else None for each in decisions]


def test_targets_are_tried_in_order():
    assert places(*[task()] * 7) == ["first"] * 2 + ["second"] * 4 + [None]


def test_room_that_attempts_hold_is_not_given_again():
    assert places(task(), first={"gpu": 0.75}) == ["second"]


def test_ten_tenths_make_one_gpu():
    assert places(*[task(cluster="first", gpu=0.1, cpu=0.1)] * 11) == ["first"] * 10 + [None]


def test_a_small_task_does_not_take_the_room_that_an_earlier_large_one_waits_for():
    large, small, no_gpu = task(gpu=2), task(cluster="second"), task(cluster="second", gpu=0)
    assert places(large, small, no_gpu, second={"gpu": 1}) == [None, None, "second"]


def test_a_task_that_needs_no_gpu_runs_though_the_capacity_was_lowered_below_the_use():
    assert places(task(gpu=0), first={"gpu": 3}) == ["first"]


def test_a_task_whose_queue_was_taken_away_waits_and_says_why():
    [decision] = decide(SETUP, [task(team="blue")], {})
    assert decision == Wait("id", 'since the set-up changed, queue "both" is not granted to team "blue"')


def test_the_queue_fills_in_what_a_task_leaves_out():
    needs = request(SETUP, "both", Resources(memory="1Gi"), None, None)
    assert (needs.resources, needs.time_limit) == (Resources(gpu=0.5, cpu=1, memory=2**30), 3600)


@pytest.mark.parametrize(
    ("queue", "resources", "time_limit", "message"),
    [
        (
            "both",
            {"gpu": 3},
            None,
            '3 GPU, 1 CPU can never fit on queue "both": "first" has 1 GPU; "second" has 2 GPU',
        ),
        ("both", {"gpu": 2, "cpu": 6}, None, '"first" has 1 GPU; "second" has 4 CPU'),
        ("both", {"gpu": 1.5}, None, "neither a share of one GPU nor a whole number"),
        ("both", {}, 7200, 'a time limit of 2h is more than queue "both" allows, which is 1h'),
        ("capped", {"cpu": 3}, None, '3 CPU is more than queue "capped" allows, which is 2 CPU'),
    ],
)
def test_what_could_never_run_is_refused(queue, resources, time_limit, message):
    with pytest.raises(Invalid, match=message):
        request(SETUP, queue, Resources(**resources), time_limit, None)


def test_a_queue_is_for_the_teams_that_it_is_granted_to():
    with pytest.raises(Forbidden):
        check_grant(SETUP, "blue", "both")
    with pytest.raises(Invalid, match='queue "Capped" does not exist; did you mean "capped"'):
        check_grant(SETUP, "blue", "Capped")


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(
        st.builds(
            task,
            gpu=st.sampled_from([0, 0.1, 0.5, 1, 2]),
            cpu=st.sampled_from([0.5, 1, 4]),
            memory=st.sampled_from(["1Gi", "6Gi"]),
        ),
        max_size=30,
    )
)
def test_no_capacity_is_ever_exceeded_and_the_first_task_always_starts(waiting):
    decisions = decide(SETUP, waiting, {})
    assert all(isinstance(first, Place) for first in decisions[:1])
    for name, cluster in SETUP.clusters.items():
        placed = [
            each.resources.amounts()
            for each in decisions
            if isinstance(each, Place) and each.target.cluster == name
        ]
        for kind, capacity in cluster.capacity.amounts().items():
            assert sum(amounts[kind] for amounts in placed) <= capacity + 1e-6
