import csv
import io
import json
import math
import re

import pytest

from crossdock._cli.curves import Reader
from crossdock._tracking.records import MAX_POINTS, Scalars, SingleValue

UTF8 = {"LC_ALL": "C.UTF-8", "COLUMNS": "80"}


def series(title, name, steps, value):
    parts = (steps[start : start + MAX_POINTS] for start in range(0, len(steps), MAX_POINTS))
    return [Scalars(title, name, part, list(map(value, part)), [7] * len(part)) for part in parts]


def squeezed(printed):
    return [" ".join(line.split()) for line in printed.splitlines()]


@pytest.fixture(scope="module")
def runs(new_project):
    runs, minutes = new_project(), range(1_800_000_000, 1_800_003_601, 60)
    runs.spiky = runs.add(
        "spiky",
        {"lr": "0.1", "epochs": "3", "note": "[bold]\x1b[2J"},
        series("loss", "train", range(10_000), lambda step: 12 if step == 4321 else 1),
        [
            *series("loss", "train", range(10_000, 20_000), lambda step: math.nan if step == 15_000 else 1),
            *series("loss", "rate", range(3), lambda _: 1e-5),
            *series("précision", "eval", range(2), lambda step: [0.5, math.inf][step]),
            *series(":monitor:machine", "node0/memory_gib", minutes, lambda _: 3.14159),
            *series(":monitor:gpu", "node0/gpu0/use_percent", minutes, lambda _: 90),
            *series(":monitor:gpu", "node0/gpu1/use_percent", minutes, lambda _: 40),
            SingleValue("score", 0.9, 0),
        ],
        code={"commit": "abcdef0123456789", "diff": "+"},
    )
    runs.calm = runs.add(
        "calm", {"lr": "0.01", "epochs": "3"}, series("loss", "train", range(100), lambda _: 6)
    )
    return runs


def test_metrics_draws_one_spike_among_twenty_thousand_points(stack, runs):
    printed = stack.cli("task", "metrics", runs.spiky[:8], env=UTF8).stdout
    charts = [part.splitlines() for part in printed.split("\n\n")[2:]]
    assert [chart[0] for chart in charts] == ["loss", "loss", "précision"], "the rate has a scale of its own"
    _, attempts, top, *rest = charts[0]
    assert attempts.strip() == "attempt 2"
    assert top.startswith("12 ┤")
    assert [place for place, each in enumerate(top) if "⠁" <= each <= "⣿"] == [4 + 76 * 4321 // 20_000]
    assert rest[-3].index("✕") == 4 + 56
    assert rest[-1].split() == ["━━", "train", "(1)", "✕", "NaN"]
    assert max(len(row) for chart in charts for row in chart) == 80
    assert "\x1b" not in printed
    assert "memory" not in printed


@pytest.mark.parametrize("locale", [{"LC_ALL": "C"}, {"PYTHONIOENCODING": "ascii"}])
def test_a_terminal_without_unicode_gets_ascii(stack, runs, locale):
    printed = stack.cli("task", "metrics", runs.spiky, "pr*", env=locale).stdout
    assert printed.replace("é", "?").isascii()
    assert "** eval (inf) ^ inf" in squeezed(printed)
    assert "loss" not in printed


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_a_narrow_terminal_keeps_numbers_whole_and_obeys_no_color(stack, runs, no_colour):
    env = UTF8 | {"COLUMNS": "40", "FORCE_COLOR": "1", "TERM": "xterm-256color", "NO_COLOR": no_colour}
    printed = stack.cli("task", "metrics", runs.spiky, "train", env=env).stdout
    plain = re.sub(r"\x1b\[[0-9;]*m", "", printed)
    assert squeezed(plain)[:2] == ["TITLE SERIES LAST MIN MAX STEP", "loss train 1 1 12 19999"]
    assert max(map(len, plain.splitlines())) == 40
    assert ("38;5;" in printed) == (not no_colour)


def test_the_machine_is_drawn_over_elapsed_time(stack, runs):
    printed = squeezed(stack.cli("task", "metrics", runs.spiky, "--machine", env=UTF8).stdout)
    assert "node0/memory_gib 3.14 3.14 3.14 61" in printed
    assert {"memory, GiB", "GPU use, %", "A node0/gpu0 (90) B node0/gpu1 (40)"} <= set(printed)
    assert printed[-2] == "0 10m 20m 30m 40m 50m 1h"


def test_whole_series_come_as_csv_and_json(stack, runs):
    printed = stack.cli("task", "metrics", runs.spiky, "train", "eval", "--csv", env=UTF8).stdout
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert [int(row["step"]) for row in rows] == [*range(20_000), 0, 1]
    assert (float(rows[4321]["value"]), rows[-1]["title"], rows[-1]["attempt"]) == (12, "précision", "2")

    printed = stack.cli("task", "metrics", runs.spiky, "--points", "--from-step", "14999").stdout
    [curve] = [each for each in json.loads(printed) if each["steps"]]
    assert curve["steps"] == list(range(14_999, 20_000))
    assert (curve["values"][:3], curve["times"][0]) == ([1, "NaN", 1], 7)


@pytest.mark.slow
def test_a_series_of_several_pages_is_one_curve(new_project):
    runs = new_project()
    parts = [
        series("loss", "train", range(start, start + 60_000), float) for start in range(0, 600_000, 60_000)
    ]
    [curve] = Reader(runs.api, None, None).whole(runs.add("long", {}, *parts), None, times=True)
    assert curve["steps"] == curve["values"] == list(range(600_000))
    assert len(curve["times"]) == 600_000


def test_compare_shows_what_differs_and_overlays_the_curves(stack, runs):
    printed = squeezed(stack.cli("task", "compare", runs.spiky[:8], runs.calm[:8], env=UTF8).stdout)
    assert printed[0] == f"A {runs.spiky[:8]} B {runs.calm[:8]}"
    assert {
        "status completed completed",
        "commit abcdef0123 with changes -",
        "Args/lr 0.1 0.01",
        "Args/note [bold]?[2J -",
        "1 the same (--all)",
        "loss/train 1 6",
        "score 0.9 -",
        "A spiky (1) B calm (6) ✕ NaN",
    } <= set(printed)


def test_compare_prints_json(stack, runs):
    words = ("task", "compare", runs.spiky, runs.calm, "--json", "--all", "--metric", "train")
    report = json.loads(stack.cli(*words).stdout)
    assert [task["name"] for task in report["tasks"]] == ["spiky", "calm"]
    assert report["parameters"]["Args/epochs"] == {runs.spiky: "3", runs.calm: "3"}
    assert report["series"]["loss/train"][runs.spiky] == {"last": 1, "min": 1, "max": 12, "step": 19_999}
    assert (list(report["series"]), report["values"]) == (["loss/train"], {})


def test_a_mistyped_metric_gets_a_suggestion(stack, runs):
    done = stack.cli("task", "metrics", runs.spiky, "los", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert 'did you mean "loss"?' in done.stderr


def test_a_name_is_taken_in_any_letter_case_if_none_fits_exactly(stack, runs):
    shown = json.loads(stack.cli("task", "metrics", runs.calm, "Loss", "--json").stdout)
    assert [row["title"] for row in shown["series"]] == ["loss"]
    listed = stack.cli("task", "list", "--project", runs.name, "--sort", "LR", "--json").stdout
    assert [task["name"] for task in json.loads(listed)] == ["calm", "spiky"]


def test_steps_in_the_wrong_order_are_refused_before_anything_is_printed(stack, runs):
    done = stack.cli("task", "metrics", runs.calm, "--from-step", "9", "--to-step", "2", check=False)
    assert (done.stdout, done.stderr) == ("", "error: --from-step 9 is past --to-step 2\n")
