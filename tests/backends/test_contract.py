"""What a task does is the same on a host, on Slurm and on Kubernetes."""

import json

import pytest

from crossdock._api import new_id
from tests.harness.waiting import wait_until

# A child, and a daemon that has left both its parent and its session.
TREE = """
import subprocess, sys, time
sleep = [sys.executable, "-c", "import os, time; os.write(1, b'up\\\\n'); time.sleep(600)", sys.argv[1] + "-child"]
subprocess.Popen(sleep)
detach = "import subprocess, sys; subprocess.Popen(sys.argv[1:], start_new_session=True)"
subprocess.run([sys.executable, "-c", detach, *sleep])
time.sleep(600)
"""


def start_tree(site, queue=None, **fields):
    marker = new_id()
    task_id = site.submit(["python", "-c", TREE, marker], queue, **fields)
    wait_until(lambda: site.stack.console(task_id).count("up") == 2)
    assert len(site.processes(f"{marker}-child")) >= 2
    return task_id, marker


def abort(site, task_id):
    return site.stack.api.post("/tasks/{task_id}/abort", task_id=task_id)


def assert_cleaned_up(site, task_id):
    [attempt] = site.stack.wait_released(task_id)["attempts"]
    wait_until(lambda: not site.remains(attempt))


def test_a_task_completes_with_its_output_and_leaves_nothing_behind(site):
    task_id = site.submit(
        "import sys; from crossdock import Task; print('out'); print('err', file=sys.stderr)\n"
        "Task.init().get_logger().report_scalar('loss', 'train', 0.5, 7)"
    )
    task = site.stack.wait(task_id, "completed")

    assert {"out", "err"} <= set(site.stack.console(task_id))
    [series] = site.stack.api.get("/tasks/{task_id}/metrics", task_id=task_id)["series"]
    assert (series["title"], series["step"], series["last"]) == ("loss", 7, 0.5)
    assert [(attempt["cluster"], attempt["outcome"]) for attempt in task["attempts"]] == [
        ("main", "completed")
    ]
    journey = site.stack.api.get("/tasks/{task_id}/journey", task_id=task_id)["spans"]
    assert [span["name"] for span in journey] == [
        "task",
        "admission",
        "cluster",
        "code",
        "environment",
        "run",
        "finish",
    ]
    assert_cleaned_up(site, task_id)


def test_a_non_zero_exit_fails_with_its_cause_and_last_lines(site):
    task_id = site.submit("import sys\nfor n in range(100): print('line', n)\nsys.exit(3)")
    failure = site.stack.wait(task_id, "failed")["failure"]

    assert (failure["cause"], failure["exit_code"]) == ("exit_code", 3)
    assert failure["last_lines"][-2:] == ["line 98", "line 99"]
    assert_cleaned_up(site, task_id)


def test_a_queued_task_says_why_it_waits_and_is_aborted_without_a_job(site):
    holder, _ = start_tree(site, "single")
    waiting, following = (site.submit("pass", "single") for _ in range(2))
    wait_until(lambda: 'cluster "single" has no room' in site.stack.task(waiting)["reason"])

    aborted = abort(site, waiting)
    assert (aborted["status"], aborted["attempts"]) == ("aborted", [])

    abort(site, holder)
    started = site.stack.wait(following, "completed")["attempts"][0]["created_at"]
    assert started >= site.stack.task(holder)["attempts"][0]["released_at"]


def test_aborting_a_pending_task_withdraws_its_job(site):
    task_id = site.submit("print('ran')", "held")
    wait_until(lambda: any(attempt["job"] for attempt in site.stack.task(task_id)["attempts"]))
    pending = site.stack.task(task_id)
    assert pending["status"] == "pending"
    assert pending["reason"]
    assert site.remains(pending["attempts"][0])

    assert abort(site, task_id)["status"] == "aborted"
    assert_cleaned_up(site, task_id)
    assert site.stack.console(task_id) == []


def test_aborting_a_running_task_ends_its_whole_process_tree(site):
    task_id, marker = start_tree(site)
    abort(site, task_id)

    assert site.stack.wait(task_id, "aborted")["reason"] == "aborted by admin"
    assert site.processes(marker) == []
    assert_cleaned_up(site, task_id)


def destroy(site, task_id):
    site.destroy(
        wait_until(lambda: [each for each in site.stack.task(task_id)["attempts"] if each["job"]])[0]
    )


@pytest.mark.slow
def test_a_task_whose_job_vanishes_runs_again(site):
    task_id, _ = start_tree(site)
    destroy(site, task_id)
    wait_until(lambda: site.stack.console(task_id).count("up") == 4)

    task = site.stack.task(task_id)
    assert (task["status"], [each["outcome"] for each in task["attempts"]]) == ("running", ["requeued", None])
    abort(site, task_id)
    site.stack.wait_released(task_id)


def test_a_job_that_vanishes_fails_a_task_that_may_not_run_twice_and_keeps_the_last_lines(site):
    task_id, marker = start_tree(site, requeue=False)
    destroy(site, task_id)
    failure = site.stack.wait(task_id, "failed")["failure"]

    assert failure["cause"] == ("preempted" if site.kind == "kubernetes" else "lost")
    assert "up" in failure["last_lines"]
    assert site.processes(marker) == []
    assert_cleaned_up(site, task_id)


def test_a_request_that_the_cluster_refuses_fails_in_the_clusters_words(site):
    task_id = site.submit("pass", "refusing")
    failure = site.stack.wait(task_id, "failed")["failure"]

    assert failure["cause"] == "rejected"
    assert site.refusal in failure["message"]
    assert failure["remedy"]
    site.stack.wait_released(task_id)


def test_a_task_stops_at_its_time_limit(site):
    failure = site.stack.wait(site.submit("import time; time.sleep(600)", time_limit="2s"), "failed")[
        "failure"
    ]
    assert failure["cause"] == "time_limit"


def test_a_task_gets_its_own_resources_and_variables(site):
    show = "import os; print(*(os.environ[name] for name in ('CROSSDOCK_GPUS', 'CROSSDOCK_CPUS', 'MODE')))"
    task_id = site.submit(show, resources={"gpu": 2, "cpu": 0.2}, env={"MODE": "fast"})
    site.stack.wait(task_id, "completed")
    site.stack.wait_released(task_id)

    assert site.stack.console(task_id)[-1] == "2 0.2 fast"
    job = site.stack.cli("task", "show", task_id[:8], "--job").stdout
    assert {"host": "CROSSDOCK_RUNNER", "slurm": "--gres=gpu:2", "kubernetes": "nvidia.com/gpu"}[
        site.kind
    ] in job
    if site.kind == "slurm":
        assert "#SBATCH --gres=gpu:2" in site.stack.console(task_id)


def test_the_doctor_probes_the_node(site):
    done = site.stack.cli("doctor", "--cluster", "single", "--json", check=False)
    findings = {finding["check"]: finding for finding in json.loads(done.stdout)}

    assert list(findings) == ["Python", "GPU driver", "scratch space", "route back"]
    assert findings["Python"]["detail"].startswith("3.")
    assert site.stack.url in findings["route back"]["detail"]
    assert done.returncode == (0 if all(finding["ok"] for finding in findings.values()) else 1)
