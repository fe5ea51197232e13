"""The search, the stopping rule and the choice of a queue."""

import itertools
import math
import statistics
from datetime import timedelta

import pytest

from crossdock import Range
from crossdock._cli.sweep import dimension
from crossdock.errors import Invalid
from crossdock_pipeline_controller.sweeps import search, space, spreading
from crossdock_pipeline_controller.sweeps.records import StoredTrial
from crossdock_pipeline_controller.sweeps.stopping import Climb, verdict
from crossdock_proto.base import now
from crossdock_proto.metrics import Curve
from crossdock_proto.sweeps import EarlyStop, NewSweep
from crossdock_proto.tasks import TaskSpec


def trial(number=1, **fields):
    return StoredTrial(
        **{"number": number, "queue": "a", "parameters": {}, "point": {}, "queued_at": now()} | fields
    )


def searched(dimensions, score=lambda **_: 0, **options):
    """Each trial's parameters and score."""
    stated = NewSweep(base_task_id="1", space=dimensions, objective="loss", queues=["a"], **options)
    sweep, trials = space.completed(stated, "1" * 32, TaskSpec(name="base")), []
    while len(trials) < sweep.max_trials:
        point = search.next_point(sweep, trials)
        chosen = {name: space.value_at(each, point[name]) for name, each in sweep.space.items()}
        trials.append(
            trial(len(trials) + 1, point=point, parameters=chosen, status="completed", value=score(**chosen))
        )
    return trials


@pytest.mark.parametrize("method", ["grid", "random", "bayes"])
def test_a_small_space_is_tried_whole_and_no_point_twice(method):
    dimensions = {
        "a": {"values": [[1], None, [1]]},
        "b": {"low": 0.1, "high": 0.3, "step": 0.1},
        "c": {"low": 1, "high": 2},
    }
    tried = [repr(tuple(each.parameters.values())) for each in searched(dimensions, method=method, seed=1)]
    assert sorted(tried) == sorted(map(repr, itertools.product([[1], None], [0.1, 0.2, 0.3], [1, 2])))


def test_one_number_in_several_spellings_is_one_value_and_a_vast_space_is_searched():
    assert len(searched({"lr": {"values": ["0.1", "0.10", "1e-1", "0.2"]}}, method="grid")) == 2
    vast = {f"p{number}": {"low": 0, "high": 10**15} for number in range(30)} | {
        "x": {"low": 0.0, "high": 1.0}
    }
    assert len(searched(vast, method="random", max_trials=2)) == 2


def test_a_random_search_follows_its_seed_and_its_scale():
    def rates(seed):
        trials = searched(
            {"lr": {"low": 1e-6, "high": 1.0, "log": True}}, method="random", seed=seed, max_trials=40
        )
        return [each.parameters["lr"] for each in trials]

    assert rates(1) == rates(1)
    assert not set(rates(1)) & set(rates(2))
    assert 1e-6 <= min(rates(1)) < 1e-5 < statistics.median(rates(1)) < 1e-2 < max(rates(1)) <= 1


@pytest.mark.parametrize(("goal", "sign"), [("min", 1), ("max", -1)])
def test_a_bayesian_search_closes_in_on_the_goal_where_a_random_one_does_not(goal, sign):
    def late_distance(method):
        dimensions = {"x": {"low": -10.0, "high": 10.0}}
        trials = searched(
            dimensions, lambda x: sign * abs(x - 3), method=method, goal=goal, seed=0, max_trials=30
        )
        return statistics.median(abs(each.value) for each in trials[15:])

    assert late_distance("bayes") < 0.7 * late_distance("random")


def climb(*values, every=1, goal="min", whole=False):
    figures = [each if math.isfinite(each) else "NaN" for each in values]
    steps = [every * (place + 1) for place in range(len(values))]
    return Climb.of(Curve(title="t", series="s", steps=steps, values=figures, starts=[]), goal, whole)


RUNNING = [climb(*(level - step for step in range(8))) for level in (10, 11, 12)]
PEERS = [each.model_copy(update={"whole": True}) for each in RUNNING]


@pytest.mark.parametrize(
    ("own", "others", "rule", "stops"),
    [
        (climb(13, 12, 11), PEERS, {}, True),
        (climb(11, 10, 9), PEERS, {}, False),
        (climb(13, 5, 20), PEERS, {}, False),
        (climb(13), PEERS, {}, False),
        (climb(13), PEERS, {"after_step": 0}, True),
        (climb(13, 12, 11), PEERS[:2], {}, False),
        (climb(13, 12, 11), PEERS[:2], {"peers": 2}, True),
        (climb(13, 12, 11), [*PEERS[:2], climb(1)], {}, False),
        (climb(13, 12, every=3), PEERS, {}, True),
        (climb(13, 12, 11), RUNNING, {}, False),
        (climb(*[13] * 12), RUNNING, {"after_step": 2}, True),
        (climb(*[13] * 11, 1), RUNNING, {"after_step": 2}, False),
        (climb(*[13] * 8), PEERS, {}, False),
        (climb(1, math.nan, math.nan, math.nan), [], {}, True),
        (climb(1, math.nan, math.nan, 1), PEERS, {}, False),
    ],
)
def test_a_trial_stops_when_it_is_behind_the_median_of_enough_others_or_has_diverged(
    own, others, rule, stops
):
    assert bool(verdict(own, others, EarlyStop(**rule), "min", "loss")) == stops


def test_for_a_maximum_it_is_the_low_one_that_stops():
    peers = [climb(level, level, goal="max") for level in (1, 2, 3)]
    judged = [
        verdict(climb(level, level, goal="max"), peers, EarlyStop(after_step=0), "max", "score")
        for level in (1.5, 2.5)
    ]
    assert judged == ["its best score by step 2 was 1.5, and the others' median 2", None]


def test_a_trial_goes_where_none_waits_and_moves_only_before_it_has_run():
    waiting, running = trial(task_id="1" * 32), trial(2, queue="b", status="running")
    assert spreading.open_queue("abc", [waiting, running]) == "c"
    assert spreading.open_queue("ab", [waiting, running]) == "b"
    assert spreading.open_queue("a", [waiting]) is None
    assert spreading.next_move("ab", [waiting], waiting.queued_at + timedelta(seconds=2)) == (waiting, "b", 3)
    for staying in ({"left": ["b"]}, {"started_at": now()}, {"status": "pending"}):
        assert spreading.next_move("ab", [trial(task_id="1" * 32, **staying)], now()) is None


def test_the_command_line_reads_lists_and_ranges():
    assert dimension("a", "1e-5..1E-2:LOG") == Range(1e-5, 1e-2, log=True)
    assert repr(dimension("a", " -2 .. 8 : 2")) == repr(Range(-2, 8, 2))
    assert dimension("a", "4, 8,../data") == ["4", "8", "../data"]
    assert dimension("a", "[[1, 2], [3]]") == [[1, 2], [3]]
    for mistyped in ("1..x", "0...5"):
        with pytest.raises(Invalid, match="is not a range"):
            dimension("a", mistyped)
