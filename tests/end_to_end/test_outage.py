"""Training never waits for the control plane."""

import os
import shutil
import signal
import time

import pytest

from crossdock._tracking.reading import reported_scalars
from tests.harness.packages import write_files
from tests.harness.waiting import wait_until

TRAINING = """
import os, sys, time
from crossdock import Task
log, step = Task.init().get_logger(), 0
while not os.path.exists(sys.argv[1] + "/finish"):
    print("step", step)
    log.report_scalar("loss", "train", step / 2, step)
    with open(sys.argv[1] + "/steps", "a") as steps:
        steps.write(".")
    step += 1
    time.sleep(0.02)
"""


@pytest.fixture(scope="module")
def own(start_stack):
    return start_stack()


def start_training(stack, folder):
    write_files(folder, {"steps": ""})
    task_id = stack.submit(["python", "-c", TRAINING, str(folder)])
    wait_until(lambda: "step 10" in stack.console(task_id))
    return task_id


def steps_taken(folder):
    return (folder / "steps").stat().st_size


def assert_whole(stack, task_id, folder):
    task = stack.wait(task_id, "completed")
    steps = list(range(steps_taken(folder)))
    assert stack.console(task_id) == [f"step {step}" for step in steps]
    curve = reported_scalars(stack.api, task_id)["loss"]["train"]
    assert (curve["x"], curve["y"]) == (steps, [step / 2 for step in steps])
    assert len(task["attempts"]) == 1


@pytest.mark.slow
def test_with_all_services_stopped_for_30_seconds_tasks_go_on_and_nothing_is_lost(own, tmp_path):
    lasting, ending = tmp_path / "lasting", tmp_path / "ending"
    tasks = {folder: start_training(own, folder) for folder in (lasting, ending)}

    own.stop()
    (ending / "finish").touch()
    time.sleep(30)
    before = steps_taken(lasting)
    wait_until(lambda: steps_taken(lasting) > before + 10)
    own.start()

    wait_until(lambda: f"step {before + 20}" in own.console(tasks[lasting]))
    (lasting / "finish").touch()
    for folder, task_id in tasks.items():
        assert_whole(own, task_id, folder)


@pytest.mark.slow
def test_a_crash_of_postgres_and_the_loss_of_all_that_nats_stored_lose_nothing(own, tmp_path):
    task_id = start_training(own, tmp_path)
    os.kill(own.pid("nats"), signal.SIGSTOP)
    shutil.rmtree(own.home / "nats" / "jetstream")
    own.kill("nats")
    own.kill("postgres")

    later = own.submit("from crossdock import Task; Task.init().get_logger().report_single_value('score', 3)")
    (tmp_path / "finish").touch()
    assert_whole(own, task_id, tmp_path)
    own.wait(later, "completed")
    wait_until(lambda: own.task(later)["metrics"]["values"] == {"score": 3})


@pytest.mark.slow
def test_up_recovers_after_it_was_killed(own, tmp_path):
    task_id = start_training(own, tmp_path)
    os.kill(int((own.home / "pid").read_text()), signal.SIGKILL)
    own.start()

    (tmp_path / "finish").touch()
    assert_whole(own, task_id, tmp_path)
