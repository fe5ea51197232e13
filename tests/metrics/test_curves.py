import csv
import io
import math
import random

import pytest

from crossdock import errors
from crossdock._tracking.records import MACHINE, Resumed, Scalars, SingleValue
from tests.harness.waiting import wait_until
from tests.metrics.test_service import Attempt, flat, scalars

SPIKES = {1023: 50.0, 77_777: -50.0, 150_016: math.inf, 200_001: math.nan, 270_000: 60.0}
COUNT = 300_000


@pytest.fixture
def attempt(stack):
    return Attempt.of_new_task(stack)


@pytest.fixture(scope="module")
def long_run(stack):
    attempt, generator = Attempt.of_new_task(stack), random.Random(3)
    values = [SPIKES.get(step, generator.random()) for step in range(COUNT)]
    for start in range(0, COUNT, 75_000):
        parts = (range(at, at + 7500) for at in range(start, start + 75_000, 7500))
        attempt.send(
            *(Scalars("loss", "train", part, values[part.start : part.stop], part) for part in parts)
        )
    return attempt, values


def table(attempt, api=None, **query):
    answer = (api or attempt.stack.api).request(
        "GET", "/tasks/{task_id}/scalars.csv", task_id=attempt.task_id, query=query
    )
    return list(csv.reader(io.StringIO(answer.data.decode(), newline="")))


@pytest.mark.parametrize("most", [40, 2000, 20_000])
@pytest.mark.parametrize(("first", "last"), [(None, None), (1023, 269_999), (149_000, 151_000)])
def test_a_chart_of_any_size_and_range_holds_real_points_with_the_ends_and_spikes(
    long_run, most, first, last
):
    attempt, values = long_run
    [curve] = attempt.read("scalars", max_samples=most, from_step=first, to_step=last, times="true")["items"]
    steps, span = curve["steps"], range(first or 0, (last or COUNT - 1) + 1)

    assert min(most, len(span)) * 0.9 <= len(steps) <= most
    assert steps == sorted(set(steps)) == curve["times"]
    assert (steps[0], steps[-1]) == (span[0], span[-1])
    assert {step for step in SPIKES if step in span} <= set(steps)
    assert repr(list(map(float, curve["values"]))) == repr([values[step] for step in steps])


@pytest.mark.parametrize("rare", [[9.0, -9.0], [9.0, math.nan, -math.inf]])
def test_any_chart_over_several_attempts_agrees_with_the_points_that_stand(attempt, rare):
    chance, standing = random.Random(5), {}
    for first, count, resumed in [(0, 30_000, False), (12_345, 9000, True), (5000, 3000, False)]:
        attempt = attempt.next() if standing else attempt
        points = [
            (step, chance.choice(rare) * chance.random() if chance.random() < 1e-3 else chance.random())
            for step in range(first, first + count)
        ]
        parts = [scalars(points[at : at + 5000]) for at in range(0, count, 5000)]
        attempt.send(*[Resumed(first)] * resumed, *parts)
        standing = {step: value for step, value in standing.items() if not resumed or step < first} | dict(
            points
        )

    for _ in range(25):
        first, last = sorted(chance.sample(range(len(standing)), 2))
        most, values = chance.choice([4, 10, 100, 1000]), [standing[step] for step in range(first, last + 1)]
        [curve] = attempt.read("scalars", max_samples=most, from_step=first, to_step=last)["items"]
        steps, drawn = curve["steps"], list(map(float, curve["values"]))
        assert (steps[0], steps[-1], len(steps) <= most) == (first, last, True)
        assert repr(drawn) == repr([standing[step] for step in steps])
        numbers = [value for value in values if not math.isnan(value)]
        assert max(numbers, key=abs) in drawn
        assert any(map(math.isnan, drawn)) if numbers != values else {min(values), max(values)} <= set(drawn)


def test_a_whole_series_comes_in_pages_and_as_csv(long_run):
    attempt, values = long_run
    assert attempt.read("scalars")["next_cursor"]
    assert repr(attempt.curve()) == repr(list(enumerate(values)))
    assert repr([float(row[3]) for row in table(attempt)[1:]]) == repr(values)
    assert attempt.read("scalars", from_step=5, to_step=7)["items"][0]["steps"] == [5, 6, 7]
    assert attempt.read("scalars", from_step=COUNT, max_samples=9)["items"][0]["steps"] == []


def test_a_spike_that_was_reported_over_leaves_the_chart(attempt):
    attempt.send(scalars([(step, 9.0 if step == 3000 else 1.0) for step in range(8000)]))
    assert (3000, 9.0) in attempt.curve(max_samples=4)
    attempt.send(scalars([(3000, 1.0)], time=1))
    assert {value for _, value in attempt.curve(max_samples=4)} == {1.0}


@pytest.mark.parametrize("query", [{"from_step": 5, "to_step": 4}, {"to_step": 2**63}])
def test_a_bad_range_is_refused(attempt, query):
    with pytest.raises(errors.Invalid, match="from_step must not be above to_step"):
        attempt.read("scalars", **query)


def test_csv_keeps_names_as_text_and_is_the_teams_alone(stack, attempt):
    attempt.send(Scalars("=cmd()", 'a,"b"\nc', [1, 2], [-0.5, math.nan], [7, 8]))
    attempt.next().send(scalars([(3, -math.inf)]))

    assert table(attempt) == [
        ["title", "series", "step", "value", "time", "attempt"],
        ["'=cmd()", 'a,"b"\nc', "1", "-0.5", "7", "1"],
        ["'=cmd()", 'a,"b"\nc', "2", "NaN", "8", "1"],
        ["loss", "train", "3", "-Infinity", "0", "2"],
    ]
    assert [row[2] for row in table(attempt, title="=cmd()", from_step=2)] == ["step", "2"]
    with pytest.raises(errors.NotFound):
        table(attempt, stack.api_for("red"))


def test_the_machines_samples_are_kept_apart_from_what_the_task_reported(stack, attempt):
    sample = Scalars(f"{MACHINE}machine", "node0/cpu_cores", [1_800_000_000], [1.5], [0])
    attempt.send(sample, scalars(flat([4], 1.0)), SingleValue("score", 1, 0))

    for what, items in (("scalars", "items"), ("metrics", "series")):
        assert [row["title"] for row in attempt.read(what)[items]] == ["loss"]
        assert [row["title"] for row in attempt.read(what, machine="true")[items]] == [sample.title]
    assert attempt.read("scalars", title=sample.title)["items"][0]["values"] == [1.5]
    summary = wait_until(lambda: (found := stack.task(attempt.task_id)["metrics"])["series"] and found)
    assert (list(summary["series"]), summary["last_iteration"]) == (["loss"], 4)
