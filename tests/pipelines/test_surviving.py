"""A pipeline outlives every service, and the task that started it is never in its way."""

import os
import re
import signal
import sys

import psutil
import pytest

from crossdock import PipelineController
from crossdock_embedded.home import Home
from tests.harness.serving import acting_on
from tests.harness.waiting import wait_until
from tests.pipelines.steps import add, chain, ran, result, statuses

ONE_SLOT = {
    "clusters": {"small": {"kind": "host", "capacity": {"cpu": 1}, "python": sys.executable}},
    "queues": {"cpu": {"resources": {"cpu": 1}, "targets": [{"cluster": "small"}]}},
}
SCRIPT = """
import sys, time
from crossdock import PipelineController

def double(number):
    with open(FOLDER + "/ran", "a") as ran:
        print("double", file=ran)
    return 2 * number

FOLDER = sys.argv[1]
for number in map(int, sys.argv[2:]):
    pipe = PipelineController(name=f"at {time.time()}", project=FOLDER)
    pipe.add_function_step("double", double, {"number": number}, ["out"])
    pipe.start(queue="cpu")
    while number > 10 and pipe.is_running():
        time.sleep(0.2)
    pipe.wait()
    print("the result is", pipe.get_task("double").artifacts["out"].get())
"""


@pytest.fixture(scope="module")
def own(start_stack):
    stack = start_stack(ONE_SLOT)
    with acting_on(stack):
        yield stack


def kill_everything(stack):
    services = psutil.Process(Home(stack.home).occupant())
    postgres = psutil.Process(stack.pid("postgres"))
    doomed = [services, psutil.Process(stack.pid("nats")), postgres, *postgres.children()]
    for process in doomed:
        if process.is_running():
            os.kill(process.pid, signal.SIGKILL)
    psutil.wait_procs(doomed, timeout=10)


@pytest.mark.slow
def test_with_all_services_killed_during_step_two_its_result_is_kept_and_nothing_runs_twice(own, tmp_path):
    (tmp_path / "hold two").touch()
    pipe = chain(tmp_path).start("local")
    wait_until(lambda: ran(tmp_path) == ["one", "two"])
    kill_everything(own)
    (tmp_path / "hold two").unlink()
    own.start()

    assert pipe.wait(90)
    assert ran(tmp_path) == ["one", "two", "three"]
    assert result(pipe, "three") == "three(two(one(fixed)+a))"
    assert [len(pipe.get_task(name).export_task()["attempts"]) for name in statuses(pipe)] == [1, 1, 1]


def send(stack, folder, *numbers, queue="cpu", options=()):
    (folder / "pipeline.py").write_text(SCRIPT)
    command = ["python", "pipeline.py", folder, *numbers]
    return stack.cli("run", "--queue", queue, "--wait", *options, "--", *command, cwd=folder, check=False)


@pytest.mark.slow
def test_a_script_sent_to_a_one_slot_queue_that_its_steps_use_makes_way_and_then_goes_on(own, tmp_path):
    done = send(own, tmp_path, 4, 21)

    assert done.returncode == 0, done.stderr
    assert re.findall(r"the result is (\d+)", done.stdout) == ["8", "8", "42"]
    assert ran(tmp_path) == ["double", "double"]
    assert len(list(own.api.pages("/pipelines", {"project": str(tmp_path)}))) == 2
    [task] = own.api.pages("/tasks", {"name": f"{tmp_path} 4 21"[-40:]})
    assert [each["failure"] and each["failure"]["cause"] for each in task["attempts"]] == [
        "paused",
        "paused",
        None,
    ]
    assert {
        each["traceparent"].split("-")[1] for each in own.api.pages("/pipelines", {"project": str(tmp_path)})
    } == {task["traceparent"].split("-")[1]}


@pytest.mark.slow
def test_one_that_must_not_run_twice_fails_with_the_cause_and_its_pipeline_goes_on(own, tmp_path):
    done = send(own, tmp_path, 1, options=["--no-requeue"])

    assert done.returncode == 1
    assert "Send the task without --no-requeue" in done.stdout
    assert PipelineController.get(next(own.api.pages("/pipelines"))["id"]).wait(60)


@pytest.mark.slow
def test_a_script_keeps_its_room_while_its_step_waits_for_room_that_others_hold(own, tmp_path):
    own.wait(own.submit("import time; time.sleep(10)", "cpu"), "running")
    done = send(own, tmp_path, 1, queue="local", options=["--no-requeue"])

    assert done.returncode == 0, done.stderr
    assert "double queued" in done.stdout


@pytest.mark.slow
def test_a_controller_that_is_killed_again_and_again_starts_each_step_once(start_stack, tmp_path):
    split = start_stack(split=True)
    with acting_on(split):
        pipe, names = PipelineController("battered"), [f"s{number}" for number in range(30)]
        for number, name in enumerate(names):
            add(pipe, tmp_path, name, parents=names[max(0, number - 4) : max(0, number - 2)])
        pipe.start("local")
        for count, service in zip(range(1, 28, 4), ["pipeline-controller", "scheduler"] * 4, strict=False):
            wait_until(lambda count=count: len(ran(tmp_path)) >= count)
            split.kill(service)
        assert pipe.wait(150)
    assert sorted(ran(tmp_path)) == sorted(names)
    assert len(list(split.api.pages("/tasks"))) == len(names)
