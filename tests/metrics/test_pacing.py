"""Under load, runners are asked for fewer and larger batches."""

import asyncio
import heapq
import threading

import pytest

from crossdock._tracking.records import MAX_PAUSE, PAUSE_HEADER
from crossdock._tracking.shipper import pause_in
from crossdock_chassis.database import open_database
from crossdock_chassis.telemetry import Telemetry
from crossdock_embedded.backups.tables import migrations_of
from crossdock_metrics_ingest.pacing import Pacer
from crossdock_metrics_ingest.summaries import publish_together
from crossdock_proto.base import new_id
from tests.harness.databases import new_database
from tests.harness.waiting import eventually, wait_until
from tests.metrics.test_shipper import Faulty, Run


def steady_pauses(senders, period, took=0.001):
    """Of senders that have something new each `period`, once they have settled."""
    pacer, due, pauses = Pacer(100), [(each * period / senders, str(each)) for each in range(senders)], []
    while due[0][0] < 300:
        now, sender = due[0]
        pause = pacer.pause(sender, now, took)
        heapq.heapreplace(due, (now + max(period, pause) + 1e-6, sender))
        pauses += [pause] * (now > 200)
    return min(pauses), max(pauses)


def test_nobody_waits_below_the_rate():
    assert steady_pauses(900, 10) == pytest.approx((0.01, 0.01))


def test_all_wait_alike_beyond_the_rate():
    assert steady_pauses(3000, 10) == pytest.approx((30, 30), abs=0.1)


def test_a_slow_database_lowers_the_rate():
    assert steady_pauses(1000, 1, took=0.12) == pytest.approx((30, 30), abs=0.2)


def test_however_slow_the_database_the_rate_stays_at_a_quarter():
    assert steady_pauses(1000, 1, took=20) == pytest.approx((40, 40), abs=0.2)


def test_a_runner_that_ignores_its_pause_holds_up_no_other():
    pacer = Pacer(100)
    for number in range(10_000):
        pacer.pause("eager", number / 10_000, 0.001)
    assert pacer.pause("another", 1, 0.001) == pytest.approx(0.02)


def test_pauses_are_short_again_as_soon_as_the_database_is_quick():
    pacer = Pacer(100)
    assert max(pacer.pause(str(each), 0, 5) for each in range(300)) == pytest.approx(12)
    assert pacer.pause("next", 1, 0.001) <= 3


def test_nobody_waits_over_the_longest_pause():
    pacer = Pacer(100)
    assert max(pacer.pause(str(each), 0, 0.001) for each in range(40_000)) == MAX_PAUSE


@pytest.mark.parametrize("text", ["1e9", "inf", "nan", "-1", "soon", ""])
def test_no_answer_stops_a_shipper_for_longer(text):
    assert 0 < pause_in({PAUSE_HEADER: text}) <= MAX_PAUSE


def test_a_shipper_gathers_as_asked_but_its_end_does_not_wait(stack, tmp_path):
    class Busy(Faulty):
        def request(self, *arguments, **options):
            answer = super().request(*arguments, **options)
            assert 0 <= float(answer.headers[PAUSE_HEADER]) <= MAX_PAUSE
            answer.headers[PAUSE_HEADER] = "60"
            return answer

    run = Run(stack, tmp_path)
    shipper = run.shipper(busy := Busy(run.api))
    shipper.start()
    run.console.say("first")
    wait_until(run.lines)
    run.console.say("second")
    threading.Event().wait(1)
    assert (run.lines(), busy.calls) == (["first"], 1)
    assert shipper.finish(20)
    assert run.lines() == ["first", "second"]


@pytest.mark.slow
async def test_a_batch_that_is_slow_to_commit_holds_up_no_other_task_of_its_round(stack):
    url, service = await new_database(stack.database_url), "metrics-ingest"
    async with open_database(url, service, migrations_of(service), Telemetry()) as database:
        add = "INSERT INTO tasks (team, id, summary_due) VALUES ('red', $1, true) RETURNING key"
        _, slow, _ = keys = [await database.fetchval(add, new_id()) for _ in range(3)]

        async def due():
            return [row["key"] for row in await database.fetch("SELECT key FROM tasks WHERE summary_due")]

        async def only_the_slow_one_is_due():
            return await due() == [slow]

        async with database.transaction() as batch:
            await batch.execute("UPDATE tasks SET reported_at = now() WHERE key = $1", slow)
            publishing = asyncio.create_task(publish_together(database, keys))
            await eventually(only_the_slow_one_is_due, timeout=10)
        await publishing
        assert (await due(), await database.fetchval("SELECT count(*) FROM outbox")) == ([], 3)
