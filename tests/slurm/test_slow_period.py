"""A cluster that may be asked for its jobs only seldom. The period here outlasts the tests, so none is helped by it."""

import pytest

from tests.harness.waiting import wait_until
from tests.slurm.wrappers import wrappers_in

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(slurm_lab, start_stack):
    with wrappers_in(slurm_lab) as wrappers:
        for command in ("squeue", "scancel"):
            wrappers.wrap(command, f'echo "$*" >>"$here/{command}s"; exec "$real" "$@"')
        cluster = slurm_lab.cluster(
            period="1h", capacity={"cpu": 1}, command_env=wrappers.env, workdir=str(wrappers.folder / "work")
        )
        queues = {
            "hpc": {"targets": [{"cluster": "hpc"}]},
            "held": {"targets": [{"cluster": "hpc", "sbatch": {"hold": True}}]},
        }
        yield start_stack({"clusters": {"hpc": cluster}, "queues": queues}), wrappers


def test_tasks_run_end_and_make_room_for_the_next_with_no_query(site):
    stack, wrappers = site
    first, second = stack.submit("pass", "hpc"), stack.submit("raise SystemExit(3)", "hpc")
    third = stack.submit("import time; time.sleep(600)", "hpc")
    stack.wait(first, "completed")
    stack.wait(second, "failed")
    stack.wait(third, "running")
    stack.api.post("/tasks/{task_id}/abort", task_id=third)
    stack.wait(third, "aborted")
    stack.wait_released(third)
    assert stack.task(second)["failure"]["exit_code"] == 3
    assert (len(wrappers.notes("squeues")), wrappers.notes("scancels")) == (1, [])


def test_a_waiting_job_that_no_query_has_shown_is_cancelled_at_an_abort(site, slurm_lab):
    stack, wrappers = site
    task_id = stack.submit("pass", "held")
    job = wait_until(lambda: [each["job"] for each in stack.task(task_id)["attempts"] if each["job"]])[0]
    stack.api.post("/tasks/{task_id}/abort", task_id=task_id)
    stack.wait_released(task_id)
    assert slurm_lab.run("squeue", "-h", "-t", "all", "-j", job, "-o", "%T") == "CANCELLED\n"
    assert len(wrappers.notes("squeues")) == 1
