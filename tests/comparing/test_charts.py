import math

from hypothesis import given, settings
from hypothesis import strategies as st

from crossdock._cli.chart import COLOURS, Chart, Line, Look, draw
from crossdock._cli.curves import smoothed

PLAIN = Look(width=32, unicode=False, colour=False)


def line(values, pen=0, label="train"):
    return Line(label, range(len(values)), values, pen, "0.5")


def drawn(chart, look=PLAIN):
    return [row.plain.rstrip() for row in draw(chart, look)]


def test_a_chart_has_axes_attempts_and_marks_for_what_is_off_the_scale():
    values = [*range(12, 0, -1), math.nan, math.nan, 0, 0, math.inf, 0, 0, -math.inf, *[6] * 8]
    assert drawn(Chart("loss", [line(values)], attempts=[(2, 20)])) == GOLDEN.splitlines()[1:]


def test_a_log_scale_spreads_the_powers_and_marks_what_it_cannot_show():
    rows = drawn(Chart("lr", [line([1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0])]), PLAIN._replace(log=True))
    labelled = {row.split()[0]: place for place, row in enumerate(rows) if row[4:6] == " +" and row[0] != " "}
    assert labelled == {"1e-2": 1, "1e-3": 4, "1e-4": 8, "1e-5": 11, "1e-6": 14}
    assert rows[14].endswith("v")
    assert "v 0 or less" in rows[-1]


def test_curves_that_run_together_both_show_and_are_told_apart_without_colour():
    chart = Chart("loss", [line([1, 1]), line([1, 1], 1, "eval")])
    [coloured] = [row for row in draw(chart, Look(60, True, True)) if "⠤" in row.plain]
    assert {span.style for span in coloured.spans} >= set(COLOURS[:2])
    [lettered] = [row for row in drawn(chart, Look(60, True, False)) if "⠤" in row]
    assert {"A", "B"} <= set(lettered)


def test_a_machines_use_starts_at_zero_and_is_not_drawn_between_attempts():
    samples = Line("node0", [0, 600, 3000, 3600], [4, 4, 4, 4], 0, "4")
    rows = drawn(Chart("CPU", [samples], [(2, 3000)], machine=True))
    assert rows[2] == "4 +******                 ******"
    assert rows[-4].startswith("0 +")
    assert rows[-2].split() == ["0", "30m", "1h"]


@settings(deadline=None)
@given(
    st.dictionaries(st.integers(-(2**63), 2**63 - 1), st.floats(), min_size=1, max_size=8),
    st.builds(Look, st.integers(1, 140), st.booleans(), st.booleans(), st.booleans()),
    st.booleans(),
)
def test_any_points_fit_any_terminal(points, look, machine):
    steps, values = zip(*sorted(points.items()), strict=True)
    chart = Chart("a\x1b[2J", [Line("b\x07\n", steps, values, 0, "1")], [(2, steps[-1])], machine)
    rows = draw(chart, look)
    assert all(row.cell_len <= look.width for row in rows)
    assert all(row.plain.isprintable() and (look.unicode or row.plain.isascii()) for row in rows)


def test_smoothing_averages_noise_away_and_keeps_a_nan():
    values = [step % 2 * 2.0 for step in range(10_000)]
    values[4321] = math.nan
    steps, averages = smoothed(range(10_000), values, 100)
    assert (steps[0], steps[-1], len(steps)) == (0, 9999, 102)
    assert [step for step, value in zip(steps, averages, strict=True) if not abs(value - 1) < 0.02] == [4321]


GOLDEN = """
loss
                       attempt 2
12 +*               ^   :
   | *                  :
10 +  *                 :
   |   *                :
 8 +    *               :
   |     *              :
 6 +      *             ********
   |       *            :
 4 +        *           :
   |         *          :
 2 +          *         :
   |           *        :
 0 +              ** **v:
   ++---------+-xx------+-------
    0        10        20
    ** train (0.5)   x NaN
    ^ inf   v -inf
"""
