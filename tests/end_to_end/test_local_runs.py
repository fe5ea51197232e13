"""A script run on the user's own machine is tracked too."""

import json
import re
import signal
import subprocess
import sys

import pytest

from crossdock._api import new_id
from crossdock._tracking.reading import reported_single_values
from tests.harness.packages import write_files
from tests.harness.waiting import wait_until

OPENING = "import sys, time\nfrom crossdock import Task\ntask = Task.init(project_name='Laptop')\n"


def run(stack, folder, body):
    done = stack.python("script.py", cwd=write_files(folder, {"script.py": OPENING + body}), check=False)
    return done, stack.task(re.search(r"as task (\w+)", done.stderr)[1])


def test_its_console_scalars_and_code_are_kept_and_a_clone_runs_on_a_queue(stack, tmp_path):
    done, task = run(stack, tmp_path, "print('hello')\ntask.get_logger().report_single_value('score', 2)")

    assert (done.returncode, done.stdout) == (0, "hello\n")
    assert (task["status"], task["name"], task["attempts"][0]["cluster"]) == ("completed", "script", None)
    assert stack.console(task["id"]) == ["hello"]
    assert reported_single_values(stack.api, task["id"]) == {"score": 2}
    assert stack.cli("task", "clone", task["id"], "--queue", "local", "--wait").stdout == "hello\n"


@pytest.mark.parametrize(
    ("body", "status", "exit_code"),
    [
        ("raise ValueError('bad batch')", "failed", 1),
        ("sys.exit(3)", "failed", 3),
        ("raise SystemExit(0)", "completed", None),
        ("sys.exit(0)", "completed", None),
        ("try:\n    sys.exit(3)\nexcept SystemExit:\n    pass", "completed", None),
        ("raise KeyboardInterrupt", "aborted", None),
    ],
)
def test_it_ends_the_way_that_the_script_did(stack, tmp_path, body, status, exit_code):
    _, task = run(stack, tmp_path, body)
    assert (task["status"], task["failure"] and task["failure"]["exit_code"]) == (status, exit_code)
    if "ValueError" in body:
        assert task["failure"]["last_lines"][-1] == "ValueError: bad batch"


def test_an_exit_status_that_python_hides_is_said_to_be_unknown(stack, tmp_path):
    _, task = run(stack, tmp_path, "raise SystemExit(4)")
    assert "hides the status" in stack.console(task["id"])[-1]


def test_one_script_can_run_several_tasks_in_turn(stack, tmp_path):
    _, first = run(stack, tmp_path, "print('one')\ntask.close()\nprint(Task.init(task_name='next').id)")
    second = next(stack.api.pages("/tasks", {"name": "next"}))
    assert [stack.console(task["id"]) for task in (first, second)] == [["one"], [second["id"]]]
    assert first["status"] == second["status"] == "completed"


def test_an_abort_stops_the_script(stack, tmp_path):
    write_files(tmp_path, {"script.py": OPENING + "print(task.id, flush=True)\ntime.sleep(600)"})
    with subprocess.Popen(
        [sys.executable, "script.py"], cwd=tmp_path, env=stack.env, stdout=subprocess.PIPE
    ) as script:
        task_id = script.stdout.readline().decode().strip()
        stack.cli("task", "abort", task_id)
        assert script.wait() == 128 + signal.SIGTERM
    assert stack.task(task_id)["status"] == "aborted"


@pytest.mark.parametrize("where", ["laptop", "node"])
def test_a_script_and_its_workers_are_one_task(stack, tmp_path, where):
    project = new_id()
    worker = "from crossdock import Task; Task.init().get_logger().report_single_value('worker', 1)"
    script = f"""
import subprocess, sys
from crossdock import Task
assert Task.init(project_name={project!r}) is Task.init()
subprocess.run([sys.executable, "-c", {worker!r}], check=True)
"""
    write_files(tmp_path, {"script.py": script})
    before = {task["id"] for task in stack.api.pages("/tasks")}
    if where == "laptop":
        stack.python("script.py", cwd=tmp_path)
    else:
        stack.cli("run", "--wait", "--", "python", "script.py", cwd=tmp_path)

    [task] = [task for task in stack.api.pages("/tasks") if task["id"] not in before]
    assert (task["status"], task["project"], len(task["attempts"])) == ("completed", project, 1)
    assert reported_single_values(stack.api, task["id"]) == {"worker": 1}


def test_an_unmodified_script_is_tracked_with_its_arguments(stack, tmp_path):
    script = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--n", type=int)
print(parser.parse_args().n)
"""
    write_files(tmp_path, {"plain.py": script})
    task = json.loads(
        stack.cli("run", "--wait", "--json", "python", "plain.py", "--n", "5", cwd=tmp_path).stdout
    )

    assert task["parameters"]["Args"]["n"]["value"] == "5"
    assert (
        stack.cli("task", "clone", task["id"], "--set", "n=6", "--queue", "local", "--wait").stdout == "6\n"
    )


def test_sending_to_an_unknown_queue_says_so_and_keeps_the_draft(stack, tmp_path):
    done, task = run(stack, tmp_path, "task.execute_remotely(queue_name='locl')\nprint('trained')")

    assert done.returncode == 1
    assert 'queue "locl" does not exist; did you mean "local"?' in done.stderr
    assert (done.stdout, task["status"]) == ("", "draft")
    stack.cli("task", "enqueue", task["id"], "--queue", "local")
    wait_until(lambda: "trained" in stack.console(task["id"]))


def test_an_output_uri_that_cannot_be_written_is_refused_before_training(stack, tmp_path):
    done, task = run(stack, tmp_path, "task.output_uri = 's3://nowhere/models'\nprint('trained')")
    assert (done.stdout, task["status"]) == ("", "failed")
    assert "s3://nowhere" in task["failure"]["message"]
