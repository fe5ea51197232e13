"""Of a cluster's launchers, one serves it at a time."""

import pytest

from tests.harness.waiting import wait_until

pytestmark = pytest.mark.slow

LAPSE = "UPDATE leases SET renewed_at = now() - interval '13s' WHERE cluster = $1"


def test_a_second_launcher_stands_by_until_the_first_parts_or_falls_silent(stage):
    hpc, _ = stage.set({"hpc": {"gpu": 1}}, {"red": {}})
    assert [hpc.leased_to(name) for name in ("first", "second", "first")] == [True, False, True]

    stage.sql(LAPSE, hpc.cluster)
    assert [hpc.leased_to(name) for name in ("second", "first")] == [True, False]

    hpc.send(launcher="second", parting=True)
    wait_until(lambda: hpc.leased_to("first"), timeout=5)


def test_what_a_deposed_launcher_says_changes_nothing(stage):
    hpc, red = stage.set({"hpc": {"gpu": 1}}, {"red": {}})
    task_id = stage.submit(red)
    assert hpc.leased_to("frozen")
    job = {"attempt_id": hpc.start(task_id)["attempt_id"], "job": "1"}
    stage.sql(LAPSE, hpc.cluster)
    assert hpc.leased_to("heir")

    hpc.send(job | {"state": "ended"}, launcher="frozen")
    hpc.send(launcher="frozen", parting=True)
    hpc.send(job | {"state": "running"}, launcher="heir")

    def attempt():
        return red.get("/tasks/{task_id}", task_id=task_id)["attempts"][0]

    assert wait_until(lambda: attempt()["job_state"]) == "running"
    assert attempt()["outcome"] is None
    assert not hpc.leased_to("frozen")
