"""The backend that the benchmarks and the policy tests stand on."""

from datetime import datetime

import pytest

from tests.harness.sleeping import cluster, sleep


@pytest.fixture(scope="module")
def sleepy(start_sleeping_stack):
    return start_sleeping_stack(
        {"clusters": {"pool": cluster(gpu=2)}, "queues": {"q": {"targets": [{"cluster": "pool"}]}}}
    )


@pytest.mark.parametrize("seconds", [0.1, 0.6])
def test_a_job_sleeps_as_long_as_its_task_says_and_frees_its_room(sleepy, seconds):
    task_id = sleepy.submit(sleep(seconds), "q")
    sleepy.wait(task_id, "completed")
    [attempt] = sleepy.wait_released(task_id)["attempts"]
    began, ended = (datetime.fromisoformat(attempt[moment]) for moment in ("started_at", "ended_at"))
    assert (ended - began).total_seconds() >= seconds


def test_a_job_stops_when_its_task_is_aborted(sleepy):
    task_id = sleepy.submit(sleep(), "q")
    sleepy.wait(task_id, "running")
    sleepy.api.post("/tasks/{task_id}/abort", task_id=task_id)
    sleepy.wait(task_id, "aborted")
    assert [attempt["outcome"] for attempt in sleepy.wait_released(task_id)["attempts"]] == ["aborted"]
