import asyncio
import json
import math
import random
import zlib
from concurrent.futures import ThreadPoolExecutor

import asyncpg
import pytest

from crossdock import errors
from crossdock._api import new_id
from crossdock._tracking import reading
from crossdock._tracking.console_reading import console_lines
from crossdock._tracking.records import BATCH_TYPE, Lines, Resumed, Scalars, SingleValue, encode
from tests.harness.waiting import wait_until


class Attempt:
    """Sends batches as a shipper does."""

    def __init__(self, stack, task_id, attempt_id, api):
        self.stack, self.task_id, self.id, self.api = stack, task_id, attempt_id, api
        self.source, self.number = new_id(), 0

    @classmethod
    def of_new_task(cls, stack):
        task, attempt_id, api = stack.local_run()
        return cls(stack, task["id"], attempt_id, api)

    def send(self, *records, body=None, number=None, api=None, kind=BATCH_TYPE, **query):
        self.number += number is None
        (api or self.api).request(
            "POST",
            "/attempts/{attempt_id}/batches",
            attempt_id=self.id,
            query={"source": self.source, "number": number or self.number, **query},
            headers={"Content-Type": kind},
            data=zlib.compress(b"".join(map(encode, records))) if body is None else body,
        )

    def end(self, outcome="completed"):
        self.api.post("/attempts/{attempt_id}/end", {"outcome": outcome}, attempt_id=self.id)

    def next(self):
        self.end("handed_over")
        attempt_id = new_id()
        run = self.stack.api.post(
            "/tasks/{task_id}/local-runs", {"id": attempt_id, "node": "laptop"}, task_id=self.task_id
        )
        api = type(self.api)(self.api.credentials._replace(token=run["token"]))
        return Attempt(self.stack, self.task_id, attempt_id, api)

    def read(self, what, **query):
        return self.stack.api.get(f"/tasks/{{task_id}}/{what}", task_id=self.task_id, query=query)

    def curve(self, **options):
        curve = reading.reported_scalars(self.stack.api, self.task_id, **options)["loss"]["train"]
        return list(zip(curve["x"], curve["y"], strict=True))

    def texts(self, **options):
        return [line["text"] for line in console_lines(self.stack.api, self.task_id, **options)]


def scalars(points, series="train", time=0):
    steps, values = zip(*points, strict=True)
    return Scalars("loss", series, steps, values, [time] * len(steps))


def flat(steps, value):
    return [(step, value) for step in steps]


def lines(*texts):
    return Lines("stdout", "\n".join(texts), "\n", 1234)


def ask(stack, query, *values):
    async def fetch():
        connection = await asyncpg.connect(
            stack.database_url, server_settings={"search_path": "metrics_ingest"}
        )
        try:
            return await connection.fetchval(query, *values)
        finally:
            await connection.close()

    return asyncio.run(fetch())


def chunk_count(attempt):
    query = """
        SELECT count(*) FROM chunks JOIN series ON series.key = chunks.series JOIN tasks ON tasks.key = task
        WHERE tasks.id = $1"""
    return ask(attempt.stack, query, attempt.task_id)


@pytest.fixture
def attempt(stack):
    return Attempt.of_new_task(stack)


def test_what_was_reported_reads_back_in_clearmls_shapes(stack, attempt):
    attempt.send(scalars([(0, 2.0), (10, 0.5), (20, 1.0)], time=99), SingleValue("eval_loss", 1.19, 0))
    prefix = attempt.task_id[:12]

    assert reading.reported_scalars(stack.api, prefix) == {
        "loss": {"train": {"name": "train", "x": [0, 10, 20], "y": [2.0, 0.5, 1.0]}}
    }
    assert reading.reported_single_values(stack.api, prefix) == {"eval_loss": 1.19}
    assert reading.last_scalar_metrics(stack.api, prefix) == {
        "loss": {"train": {"last": 1.0, "min": 0.5, "max": 2.0}},
        "Summary": {"eval_loss": {"last": 1.19, "min": 1.19, "max": 1.19}},
    }
    assert (
        attempt.read("scalars", title="loss", series="train", times="true")["items"][0]["times"] == [99] * 3
    )
    assert attempt.read("scalars", series="other")["items"] == []


def test_nan_infinities_and_the_farthest_steps_survive(attempt):
    points = [(-(2**63), math.nan), (0, math.inf), (1, -math.inf), (2**63 - 1, math.nan)]
    attempt.send(scalars(points), scalars([(0, math.nan)], "void"), SingleValue("best", math.inf, 0))

    assert repr(attempt.curve()) == repr(points)
    metrics = attempt.read("metrics")
    figures = [(row["last"], row["min"], row["max"]) for row in metrics["series"]]
    assert figures == [("NaN", "-Infinity", "Infinity"), ("NaN", "NaN", "NaN")]
    assert metrics["values"] == {"best": "Infinity"}


def test_a_batch_sent_again_even_at_the_same_moment_is_stored_once(attempt):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: attempt.send(lines("one"), scalars([(0, 1.0)]), number=1), range(6)))
    attempt.send(lines("two"), scalars([(0, 2.0)]), number=2)
    attempt.send(lines("one"), scalars([(0, 1.0)]), number=1)
    assert attempt.texts() == ["one", "two"]
    assert attempt.curve() == [(0, 2.0)]


def test_the_later_attempt_wins_even_when_the_earlier_ones_batch_comes_late(attempt):
    attempt.send(scalars([*flat(range(105), 1.0), (105, 99.0)]), SingleValue("score", 1, 0), lines("first"))
    second = attempt.next()
    second.send(
        scalars(flat(range(100, 201), 2.0)), SingleValue("score", 2, 0), lines("second", "again"), node=3
    )
    attempt.send(scalars(flat(range(106, 121), -5.0), time=9), SingleValue("score", 3, 9), lines("late"))

    assert attempt.curve() == flat(range(100), 1.0) + flat(range(100, 201), 2.0)
    metrics = attempt.read("metrics")
    assert metrics["values"] == {"score": 2}
    [state] = metrics["series"]
    assert [state[name] for name in ("last", "min", "max", "step", "points")] == [2, 1, 2, 200, 201]
    origins = [(line["text"], line["attempt"], line["node"]) for line in attempt.read("console")["lines"]]
    assert origins == [("first", 1, 0), ("second", 2, 3), ("again", 2, 3), ("late", 1, 0)]
    assert [line["text"] for line in attempt.read("console", attempt=1)["lines"]] == ["first", "late"]
    assert [line["text"] for line in attempt.read("console", attempt=2, tail=1)["lines"]] == ["again"]


def test_a_resumed_attempt_takes_over_the_curve_and_its_start_is_marked(stack, attempt):
    attempt.send(scalars([*flat(range(115), 1.0), (115, 99.0)]), lines("first"))
    second = attempt.next()
    second.send(Resumed(100), lines("second"))
    second.send(scalars(flat([101, 103], 2.0)))
    attempt.send(scalars(flat(range(116, 121), -5.0)), lines("late"))

    assert attempt.curve() == flat(range(101), 1.0) + flat([101, 103], 2.0)
    starts = [{"attempt": 1, "step": 0}, {"attempt": 2, "step": 101}]
    assert attempt.read("scalars", max_samples=2)["items"][0]["starts"] == starts
    assert attempt.read("metrics")["resumed"] == [{"attempt": 2, "step": 100}]
    assert reading.attempt_starts(stack.api, attempt.task_id) == {"loss": {"train": {1: 0, 2: 101}}}
    printed = [
        " ".join(line.split()) for line in stack.cli("task", "metrics", attempt.task_id).stdout.splitlines()
    ]
    assert "loss train 2 1 2 103 103 1 from 0, 2 from 101" in printed
    assert "Attempt 2 resumed from the checkpoint of step 100." in printed
    assert stack.cli("task", "logs", attempt.task_id).stdout.splitlines() == [
        "first",
        "--- attempt 2 ---",
        "second",
        "--- attempt 1, late output ---",
        "late",
    ]


def test_resuming_spares_a_baseline_and_series_that_count_in_other_units(stack, attempt):
    def report(sender, value, **steps):
        sender.send(*(scalars(flat(each, value), series) for series, each in steps.items()))

    report(attempt, 1.0, eval=[0, 50, 100, 150], epochs=[1, 2, 3], tokens=[5000, 10_000, 15_000])
    second = attempt.next()
    second.send(Resumed(100))
    report(second, 2.0, eval=[0], epochs=[3], tokens=[12_000])
    report(second, 2.0, eval=[140])

    chart = reading.reported_scalars(stack.api, attempt.task_id)["loss"]
    assert {name: dict(zip(curve["x"], curve["y"], strict=True)) for name, curve in chart.items()} == {
        "eval": {0: 2, 50: 1, 100: 1, 140: 2},
        "epochs": {1: 1, 2: 1, 3: 2},
        "tokens": {5000: 1, 10_000: 1, 12_000: 2},
    }


@pytest.mark.parametrize("seed", range(3))
def test_resumed_attempts_make_one_curve_in_whatever_order_their_batches_come(attempt, seed):
    generator, second = random.Random(seed), attempt.next()
    runs = {attempt: range(1, 90_000), second: range(2001, 9000, 2), second.next(): range(7001, 8000, 3)}
    batches, expected = [], []
    for sender, steps in runs.items():
        points = [(step, generator.gauss(0, 1)) for step in steps]
        expected = [point for point in expected if point[0] < steps[0]] + points
        size = min(8000, len(points) // 20)
        batches += [(sender, points[at : at + size]) for at in range(0, len(points), size)]
        if sender is not attempt:
            sender.send(Resumed(steps[0] - 1))
    if seed:
        generator.shuffle(batches)
    for sender, points in batches:
        sender.send(scalars(points))

    assert attempt.curve() == expected
    [state], values = attempt.read("metrics")["series"], [value for _, value in expected]
    assert (state["points"], state["min"], state["max"]) == (len(values), min(values), max(values))
    assert (state["step"], state["last"]) == expected[-1]
    assert [start["step"] for start in state["starts"]] == [1, 2001, 7001]


def test_batches_in_any_order_and_overlap_give_what_a_plain_table_would(attempt):
    generator, attempts, table, end = random.Random(7), [attempt, attempt.next()], {}, 0
    for _ in range(150):
        start = end + 1 if generator.random() < 0.7 else generator.randint(-50, end)
        steps = [start + generator.randrange(generator.choice([1, 1, 5, 40, 1500]))]
        steps += range(start, steps[0], generator.choice([1, 1, 3]))
        steps += [generator.randint(-50, end)] * (generator.random() < 0.2)
        points, which = [(step, generator.gauss(0, 1)) for step in steps], generator.randrange(2)
        attempts[which].send(scalars(points))
        table |= {step: (which, value) for step, value in points if which >= table.get(step, (0,))[0]}
        end = max(end, *steps)

        [state] = attempt.read("metrics")["series"]
        values = [value for _, value in table.values()]
        last = max(table, key=lambda step: (table[step][0], step))
        assert (state["points"], state["min"], state["max"]) == (len(table), min(values), max(values))
        assert (state["step"], state["last"]) == (last, table[last][1])
    assert attempt.curve() == [(step, table[step][1]) for step in sorted(table)]


def test_a_slow_tasks_single_points_are_joined_into_chunks(attempt):
    for step in range(70):
        attempt.send(scalars([(step, 1.0)]))
    assert attempt.curve() == flat(range(70), 1.0)
    assert chunk_count(attempt) <= 16


def test_many_series_come_in_pages_and_a_long_one_thinned_keeps_its_spike(attempt):
    attempt.send(*(scalars([(0, number)], f"layer {number}") for number in range(450)))
    for start in range(0, 320_000, 80_000):
        parts = (range(at, at + 8000) for at in range(start, start + 80_000, 8000))
        attempt.send(*(scalars([(step, float(step == 270_001)) for step in part]) for part in parts))

    chart = reading.reported_scalars(attempt.stack.api, attempt.task_id, max_samples=100)["loss"]
    assert [chart[f"layer {number}"]["y"] for number in range(450)] == [[number] for number in range(450)]
    assert len(chart["train"]["x"]) <= 100
    assert {0, 270_001, 319_999} <= set(chart["train"]["x"])


def test_a_long_console_comes_in_pages_and_from_its_tail(attempt):
    texts = [f"line {number}" for number in range(30_000)]
    attempt.send(*(lines(*texts[at : at + 10_000]) for at in range(0, 30_000, 10_000)))
    assert len(attempt.read("console")["lines"]) < len(texts)
    assert attempt.texts() == texts
    assert (attempt.texts(tail=3), attempt.texts(tail=0)) == (texts[-3:], [])


def test_a_follower_gets_lines_as_they_come_and_stops_at_the_end(stack, attempt):
    follower = console_lines(stack.api, attempt.task_id, follow=True)
    with ThreadPoolExecutor(1) as pool:
        for text in ("one", "two"):
            waiting = pool.submit(next, follower)
            assert attempt.read("console", after=2, wait=0.2)["lines"] == []
            attempt.send(lines(text))
            assert waiting.result(15)["text"] == text  # Sooner than the long poll would end by itself.
        waiting = pool.submit(list, follower)
        assert not attempt.read("console", after=2, wait=0.2)["ended"]
        attempt.end()
        assert waiting.result(15) == []


def test_the_tasks_record_gets_a_summary_while_it_runs_and_at_its_end(stack, attempt):
    def summary():
        return stack.api.get("/tasks/{task_id}", task_id=attempt.task_id)["metrics"]

    attempt.send(scalars([(5, 1.0)]))
    wait_until(lambda: summary()["last_iteration"] == 5)
    attempt.send(scalars([(6, math.nan)]), SingleValue("eval_loss", 1.19, 0), last="true")
    attempt.end()
    wait_until(lambda: summary()["last_iteration"] == 6)
    assert summary()["series"] == {"loss": {"train": {"last": "NaN", "min": 1.0, "max": 1.0}}}
    assert summary()["values"] == {"eval_loss": 1.19}


@pytest.mark.parametrize("what", ["console", "scalars", "metrics"])
def test_a_viewer_reads_and_another_team_finds_nothing(stack, attempt, what):
    attempt.send(lines("private"), scalars([(0, 1.0)], "private"))
    path = f"/tasks/{{task_id}}/{what}"
    viewer = stack.api_for("default", user="vera", role="viewer")
    assert "private" in json.dumps(viewer.get(path, task_id=attempt.task_id))
    with pytest.raises(errors.NotFound):
        stack.api_for("red").get(path, task_id=attempt.task_id)
    with pytest.raises(errors.NotFound, match="has no task"):
        viewer.get(path, task_id="no such?task")


def test_only_the_attempts_own_token_can_send_its_batches(stack, attempt):
    for api in (stack.api, Attempt.of_new_task(stack).api):
        with pytest.raises(errors.Forbidden):
            attempt.send(lines("not mine"), api=api)
    assert attempt.texts() == []


GOOD = encode(lines("good"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"body": b"plain text"}, "cannot be read"),
        ({"body": zlib.compress(GOOD)[:-3]}, "not one whole zlib stream"),
        ({"body": zlib.compress(GOOD + GOOD[:-1])}, f"the record at byte {len(GOOD)} is damaged"),
        ({"body": zlib.compress(GOOD + GOOD[:5])}, "is damaged"),
        ({"body": zlib.compress(GOOD + encode(Scalars("a", "b", [1, 2], [1.0], [0])))}, "as many points"),
        ({"body": zlib.compress(GOOD * 200_000)}, "holds over 2 MiB"),
        ({"body": bytes(2 * 2**20 + 1)}, "larger than 2 MiB"),
        ({"body": zlib.compress(GOOD), "kind": "application/json"}, "Content-Type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_batch_is_refused_whole_and_its_number_stays_free(attempt, options, message):
    with pytest.raises(errors.Invalid, match=message):
        attempt.send(number=1, **options)
    attempt.send(lines("mended"), number=1)
    assert attempt.texts() == ["mended"]


def test_names_past_the_limit_are_left_out_with_one_notice(attempt):
    attempt.send(scalars([(0, 1.0)]), *(SingleValue(f"value {number}", 0, 0) for number in range(9998)))
    for step in (1, 2):
        attempt.send(scalars([(step, 1.0)]), scalars([(step, 1.0)], "fits"), scalars([(step, 1.0)], "over"))

    assert [(row["series"], row["points"]) for row in attempt.read("metrics")["series"]] == [
        ("train", 3),
        ("fits", 2),
    ]
    [notice] = attempt.texts()
    assert "10,000 series and single values" in notice


def test_a_deleted_tasks_data_goes_and_no_more_is_taken(stack, attempt):
    attempt.send(lines("one"), scalars([(0, 1.0)]), SingleValue("score", 1, 0))
    attempt.end()
    key = ask(stack, "SELECT key FROM tasks WHERE id = $1", attempt.task_id)
    stack.api.delete("/tasks/{task_id}", task_id=attempt.task_id)

    wait_until(lambda: not ask(stack, "SELECT count(*) FROM console WHERE task = $1", key))
    with pytest.raises(errors.NotLoggedIn, match="deleted"):
        attempt.send(lines("late"))
    assert not ask(stack, "SELECT count(*) FROM tasks WHERE id = $1", attempt.task_id)


def test_the_commands_print_console_and_metrics(stack, attempt):
    attempt.send(
        lines("[bold]one", "two"), scalars([(0, 2.0), (10, 0.125)]), SingleValue("eval_loss", 1.19, 0)
    )
    attempt.end()

    def task(*arguments):
        return stack.cli("task", *arguments, attempt.task_id[:12]).stdout

    assert task("logs", "-f") == "[bold]one\ntwo\n"
    assert json.loads(task("logs", "--tail", "1", "--json"))["text"] == "two"
    table = [line.split() for line in task("metrics").splitlines()]
    assert ["loss", "train", "0.125", "0.125", "2", "10", "2"] in table
    assert ["eval_loss", "1.19"] in table
    assert json.loads(task("metrics", "--json"))["values"] == {"eval_loss": 1.19}


@pytest.mark.slow
def test_the_operators_limits_and_a_follower_through_a_restart(start_stack):
    stack = start_stack(env={"CROSSDOCK_LATE_BATCH_SECONDS": "0", "CROSSDOCK_CONSOLE_BYTES": "100000"})
    flooding, ended = Attempt.of_new_task(stack), Attempt.of_new_task(stack)
    ended.end()
    with pytest.raises(errors.Conflict, match="no longer taken"):
        ended.send(lines("too late"))

    texts = [f"{number:0968}" for number in range(600)]
    flooding.send(*(lines(text) for text in texts))
    kept = flooding.texts()
    assert 100 <= len(kept) < 200
    assert kept == texts[-len(kept) :]

    follower = console_lines(stack.api, flooding.task_id, follow=True, tail=1)
    assert next(follower)["text"] == texts[-1]
    with ThreadPoolExecutor(1) as pool:
        rest = pool.submit(list, follower)
        stack.stop()
        stack.start()
        flooding.send(lines("after the restart"))
        flooding.end()
        assert [line["text"] for line in rest.result(60)] == ["after the restart"]


def test_a_member_adds_to_the_latest_attempt_of_a_task_that_has_run(stack):
    def add(task_id):
        body = zlib.compress(encode(Lines("stdout", "later", "\n", 1)))
        query, headers = {"source": "1" * 32, "number": 1}, {"Content-Type": BATCH_TYPE}
        stack.api.request("POST", f"/tasks/{task_id}/batches", query=query, headers=headers, data=body)

    second = Attempt.of_new_task(stack).next()
    second.end()
    for _ in range(2):
        add(second.task_id)
    assert [(line["attempt"], line["text"]) for line in second.read("console")["lines"]] == [(2, "later")]
    with pytest.raises(errors.Conflict, match="has never run"):
        add(stack.api.post("/tasks", {"name": "draft"})["id"])
