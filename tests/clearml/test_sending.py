"""Sending tasks to a queue, and the client's own pipelines and optimizer."""

import subprocess

import pytest

from tests.clearml import raw
from tests.clearml.people import said
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.slow

FITS = """
import argparse, time
from clearml import Task

task = Task.init("Sent", "fit", auto_connect_frameworks=False)
parser = argparse.ArgumentParser()
parser.add_argument("--x", type=int, default=1)
parser.add_argument("--sizes", type=int, nargs="+", default=[1, 2])
parser.add_argument("--limit", type=int)
parser.add_argument("--sleep", type=float, default=0)
args = parser.parse_args()
settings = task.connect({"flag": False}, name="settings")
say(task.id)
task.execute_remotely(QUEUE)
task.connect({"found": "on the node"}, name="later")
print("got", args.x, args.sizes, args.limit, settings["flag"])
time.sleep(args.sleep)
task.get_logger().report_scalar("loss", "eval", (args.x - 3) ** 2, 1)
"""


def base_task(person):
    """A draft, as `execute_remotely` leaves one when it names no queue."""
    return person.ask(FITS.replace("QUEUE", "None"), name="fit.py")


def test_a_script_sends_itself_and_a_clone_runs_with_edited_values(stack, ada):
    first = ada.ask(FITS.replace("QUEUE", "'local'"), "--x", 2, "--limit", 7)
    read = ada.ask(f"""
        from clearml import Task
        clone = Task.clone("{first}", name="edited")
        for name, value in {{"Args/x": 5, "Args/sizes": [3], "Args/limit": None, "settings/flag": True}}.items():
            clone.set_parameter(name, value)
        Task.enqueue(clone, "local")
        clone.wait_for_status(["completed", "failed"], raise_on_status=(), check_interval_sec=0.2)
        say([clone.id, clone.parent, clone.get_last_scalar_metrics().get("loss")])
    """)
    for task_id, line in ((first, "got 2 [1, 2] 7 False"), (read[0], "got 5 [3] None True")):
        task = stack.wait(task_id, "completed", api=ada.api)
        assert stack.console(task_id, ada.api).count(line) == 1
        assert (task["attempts"][-1]["cluster"], task["warnings"]) == ("local", [])
        assert task["parameters"]["later"]["found"]["value"] == "on the node"
    assert read[1:] == [first, {"eval": {"last": 4, "min": 4, "max": 4}}]
    stages = {span["name"] for span in ada.api.get(f"/tasks/{first}/journey")["spans"]}
    assert stages >= {"task", "admission", "environment", "run"}


def test_a_task_from_git_runs_is_aborted_and_is_enqueued_again(stack, ada, tmp_path):
    repository = tmp_path / "repository"
    repository.mkdir()
    (repository / "waits.py").write_text("import time\nprint('waiting')\ntime.sleep(120)\n")
    for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Wait"]):
        subprocess.run(
            ["git", "-c", "user.name=a", "-c", "user.email=a@b", *words], cwd=repository, check=True
        )
    task_id, statuses = ada.ask(f"""
        import time
        from clearml import Task
        task = Task.create("Sent", "from git", repo="file://{repository}", branch="main", script="waits.py",
                           packages=["clearml"])
        statuses = []
        for runs in (1, 2):
            Task.enqueue(task, "local")
            while task.get_reported_console_output(200).count("waiting") < runs:
                assert task.status in ("queued", "in_progress"), task.get_status_message()
                time.sleep(0.2)
            task.mark_stopped(status_message="enough")
            statuses.append(task.status)
        say([task.id, statuses])
    """)
    task = stack.task(task_id, ada.api)
    assert statuses == ["stopped", "stopped"]
    assert (task["reason"], [each["outcome"] for each in task["attempts"]]) == ("enough", ["aborted"] * 2)


PIPELINE = """
import sys
from clearml import PipelineController

def double(number):
    return 2 * int(number)

def check(doubled):
    assert doubled == 4, doubled

pipe = PipelineController("two kinds", "Sent", pool_frequency=0.005, packages=["clearml"])
pipe.set_default_execution_queue("local")
pipe.add_parameter("number", NUMBER)
pipe.add_step("fit", base_task_id="BASE", parameter_override={"Args/x": "${pipeline.number}"},
              monitor_metrics=[("loss", "eval")], cache_executed_step=True)
pipe.add_function_step("double", double, {"number": "${fit.parameters.Args/x}"}, ["doubled"], packages=["clearml"])
pipe.add_function_step("check", check, {"doubled": "${double.doubled}"}, packages=["clearml"])
say(pipe.id)
START
"""


def steps_of(person, pipeline_id):
    return {task["name"]: task["status"] for task in person.api.pages("/tasks", {"parent": pipeline_id})}


def test_a_pipeline_of_task_steps_and_function_steps_runs_from_a_queue_and_from_here(stack, ada):
    source = PIPELINE.replace("BASE", base_task(ada)).replace("NUMBER", "2")
    sent = ada.ask(source.replace("START", "pipe.start('local')"), name="pipeline.py")
    controller = stack.wait(sent, "completed", api=ada.api, timeout=170)

    assert steps_of(ada, sent) == dict.fromkeys(("fit", "double", "check"), "completed")
    assert '"status": "completed"' in controller["configuration"]["Pipeline"]["value"]
    assert raw.call(ada, "events.scalar_metrics_iter_histogram", task=sent)["loss"]["eval"]["y"] == [1]
    assert not [line for line in stack.console(sent, ada.api) if "Action failed" in line]

    failing = source.replace("doubled == 4", "doubled == 5").replace("START", "pipe.start_locally()")
    here = stack.wait(ada.ask(failing, name="pipeline.py"), api=ada.api)
    assert (here["name"], here["status"]) == ("two kinds #2", "failed")
    assert steps_of(ada, here["id"]) == {"double": "completed", "check": "failed"}  # The first was cached.


def test_a_controller_on_a_node_fails_when_its_step_does(stack, ada):
    sent = ada.ask("""
        from clearml import PipelineController
        def breaks():
            raise ValueError("no")
        # The client remembers a status for a second, so a retry needs looks further apart than that.
        pipe = PipelineController("breaks", "Sent", pool_frequency=0.02, packages=["clearml"])
        pipe.add_function_step("breaks", breaks, execution_queue="local", packages=["clearml"], retry_on_failure=1)
        say(pipe.id)
        pipe.start("local")
    """)
    assert stack.wait(sent, api=ada.api)["failure"]["message"] == "Pipeline step failed"
    [step] = ada.api.pages("/tasks", {"parent": sent})
    assert [attempt["outcome"] for attempt in step["attempts"]] == ["failed", "failed"]


def test_a_pipeline_of_decorated_functions_runs_its_steps_here(stack, ada):
    pipeline_id, result = ada.ask("""
        from clearml import PipelineDecorator, Task

        @PipelineDecorator.component(return_values=["doubled"])
        def double(number):
            return 2 * number

        @PipelineDecorator.pipeline(name="decorated", project="Sent", pool_frequency=0.005)
        def twice(number):
            say([Task.current_task().id, int(double(number))])

        PipelineDecorator.run_locally()
        twice(3)
    """)
    stack.wait(pipeline_id, "completed", api=ada.api)
    assert (result, steps_of(ada, pipeline_id)) == (6, {"double": "completed"})


def test_the_optimizer_finds_the_best_trial(ada):
    printed = ada.run(f"""
        from clearml import Task
        from clearml.automation import DiscreteParameterRange, GridSearch, HyperParameterOptimizer
        Task.init("Sent", "search", Task.TaskTypes.optimizer)
        search = HyperParameterOptimizer(
            "{base_task(ada)}", [DiscreteParameterRange("Args/x", [0, 3, 4])], "loss", "eval", "min",
            optimizer_class=GridSearch, execution_queue="local", max_number_of_concurrent_tasks=3,
            pool_period_min=0.01)
        search.set_report_period(0.02)
        search.start()
        search.wait()
        say([task.get_parameter("Args/x") for task in search.get_top_experiments(3)])
        search.stop()
    """)
    assert said(printed) == [["3", "4", "0"]], printed
    assert "Action failed" not in printed


def test_a_task_that_waits_is_listed_in_its_queue_and_can_be_taken_off_it(stack, ada):
    blocker = stack.submit("import time; time.sleep(120)", api=ada.api, resources={"cpu": 64})
    stack.wait(blocker, "running", api=ada.api)
    waiting = stack.submit("pass", api=ada.api)
    [queue] = raw.call(ada, "queues.get_all")["queues"]
    assert [entry["task"] for entry in queue["entries"]] == [waiting]

    raw.call(ada, "tasks.dequeue", task=waiting)
    assert raw.refused(ada, "tasks.completed", task=blocker)[:2] == (400, 110)
    raw.call(ada, "tasks.delete", task=blocker, force=True)
    assert raw.shown(ada, waiting)["status"] == "created"
    wait_until(lambda: not next(stack.api.pages("/clusters"))["used"]["cpu"])
