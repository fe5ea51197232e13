import math
import random
from array import array

import pytest

from crossdock_metrics_ingest.points import Points, pieces
from crossdock_metrics_ingest.summaries import summarize
from crossdock_metrics_ingest.thinning import thinned


def curve(values):
    count = len(values)
    times = array("q", (1_800_000_000_000 + 37 * step for step in range(count)))
    return Points(array("q", range(count)), array("d", values), times, array("q", [1] * count))


@pytest.mark.parametrize("count", [1, 3, 4, 1024])
def test_packing_keeps_every_bit(count):
    points = curve(([math.nan, -0.0, math.inf, 1e-320] * 256)[:count])
    again = Points.unpacked(points.packed())
    assert [column.tobytes() for column in again.columns] == [column.tobytes() for column in points.columns]


def test_a_random_point_packs_into_ten_bytes():
    generator = random.Random(0)
    assert sum(map(len, curve([generator.random() for _ in range(1024)]).packed())) < 10 * 1024


@pytest.mark.parametrize("most", [1, 2, 3, 4, 5, 998, 999, 1000, 1001])
def test_thinning_gives_no_more_than_asked_and_ends_on_the_last_point(most):
    steps = thinned(curve([math.sin(step) for step in range(1000)]), most).steps
    assert len(steps) <= most
    assert list(steps) == sorted(set(steps))
    assert steps[-1] == 999


def test_thinning_keeps_spikes_and_nans():
    values = [1.0] * 10_000
    values[1234], values[5000], values[5001], values[7777] = 50.0, math.nan, 99.0, -math.inf
    assert {0, 1234, 5000, 5001, 7777, 9999} <= set(thinned(curve(values), 20).steps)


def test_far_apart_steps_are_merged_apart_so_that_the_chunks_between_stay_untouched():
    ranges = [(start, start + 9) for start in range(0, 1000, 10)]
    scattered = Points(array("q", [3, 5, 12, 500, 2000]))
    assert [list(piece.steps) for piece in pieces(scattered, ranges)] == [[3, 5, 12], [500], [2000]]
    assert [len(piece) for piece in pieces(curve([0.0] * 1000), ranges)] == [320, 320, 320, 40]


def test_a_summary_is_bounded_and_keeps_the_first_series():
    names = [f"{number:04}" + "\x01" * 250 for number in range(1000)]
    figures = [-1.2345678901234567e-100] * 3
    summary = summarize([(1, name, name, *figures, 5) for name in names], [(1, name, 1.0) for name in names])
    assert len(summary.model_dump_json()) < 65 * 1024
    assert names[0] in summary.series
    assert names[0] in summary.values
