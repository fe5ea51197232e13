"""What only the cluster knows about a failure reaches the task's record, and outlasts the job."""

import pytest

from tests.harness.waiting import wait_until

HUNGRY = (
    "print('loading', flush=True); held = [b'x' * 2**24 for _ in range(64)]; import time; time.sleep(600)"
)


@pytest.mark.parametrize("queue", ["slurm", pytest.param("kubernetes", marks=pytest.mark.slow)])
def test_running_out_of_memory_names_the_limit(labs, queue):
    task_id = labs.submit(HUNGRY, queue, resources={"memory": "200Mi"})
    task = labs.wait(task_id, "failed")

    failure = task["failure"]
    assert (failure["cause"], len(task["attempts"])) == ("out_of_memory", 1)
    assert "200Mi" in failure["message"]
    assert "--memory" in failure["remedy"]
    assert "loading" in failure["last_lines"]


@pytest.mark.slow
def test_a_missing_image_fails_with_the_registrys_answer(labs, k8s_lab, empty_registry):
    image = f"{empty_registry}/team/trainer:1"
    task_id = labs.submit("pass", "kubernetes", container={"image": image})
    task = labs.wait(task_id, "failed")

    assert (task["failure"]["cause"], len(task["attempts"])) == ("image", 1)
    assert f"{image}: not found" in task["failure"]["message"]
    wait_until(lambda: not k8s_lab.kubectl("get", "jobs,pods", "-oname", f"-lcrossdock/task={task_id}"))
    assert labs.task(task_id)["failure"] == task["failure"]


@pytest.mark.slow
def test_an_image_whose_registry_is_down_shows_its_stage_and_fails_at_the_start_deadline(labs):
    task_id = labs.submit("pass", "kubernetes-hasty", container={"image": "localhost:1/team/trainer:1"})
    wait_until(lambda: labs.task(task_id)["stage"] == "image")
    failure = labs.wait(task_id, "failed")["failure"]

    assert failure["cause"] == "image"
    assert "localhost:1/team/trainer:1" in failure["message"]
