"""A task whose job is taken from it goes on from its last checkpoint, as the same task."""

import itertools
import os
from contextlib import suppress

import pytest

from tests.harness.waiting import wait_until


def assert_trained(training, steps=30):
    """As if it had never been stopped. Returns the step with which each attempt began."""
    curve = training.curve()
    assert curve["steps"] == list(range(1, steps + 1))
    assert curve["values"] == list(itertools.accumulate(curve["steps"]))
    models = training.stack.api.pages("/models", {"task": training.id})
    assert [model["name"] for model in models] == ["trained"]
    return [start["step"] for start in curve["starts"]]


@pytest.mark.slow
def test_a_deleted_pod_is_warned_and_loses_no_step(run, delete_pod):
    training = run("trainer", "--hold=25", "--heed", queue="kubernetes")
    training.said("holding")
    delete_pod(training.id)

    assert training.completed() == [("kubernetes", "preempted"), ("kubernetes", "completed")]
    assert assert_trained(training) == [1, 26]
    assert training.attempts[0]["failure"]["message"] == "the pod was deleted from outside Crossdock"


@pytest.mark.parametrize("options", [[], pytest.param(["--force"], marks=pytest.mark.slow)])
def test_a_deleted_pod_that_heeds_no_warning_loses_at_most_one_interval(run, delete_pod, options):
    training = run("trainer", "--hold=25", queue="kubernetes")
    training.said("holding")
    delete_pod(training.id, *options)

    assert training.completed() == [("kubernetes", "preempted"), ("kubernetes", "completed")]
    assert assert_trained(training) == [1, 21]


@pytest.mark.slow
def test_an_attempt_that_outlives_its_slurm_node_commits_nothing(run, slurm_lab):
    training = run("trainer", "--hold=25", "--linger", queue="slurm")
    training.said("holding")
    node = training.job()["node"]
    with slurm_lab.without_node(node):
        # As a site's health check would. The next test waits until Slurm notices by itself.
        slurm_lab.run("scontrol", "update", f"nodename={node}", "state=down", "reason=test")
        try:
            assert training.completed() == [("slurm", "node_lost"), ("slurm", "completed")]
            assert "attempt" in training.said("no model:")
            training.said("step 999 was not saved")
        finally:
            with suppress(RuntimeError):
                slurm_lab.run("scontrol", "update", f"nodename={node}", "state=resume")

    assert assert_trained(training) == [1, 21]
    assert training.checkpoints()[:2] == [(2, 30), (1, 20)]
    wait_until(lambda: not training.processes())


@pytest.mark.slow
def test_a_slurm_node_that_dies_loses_at_most_one_interval(run, slurm_lab):
    training = run("trainer", "--hold=25", queue="slurm")
    training.said("holding")
    node = training.job()["node"]
    step_daemon = training.processes()[1].parent()
    assert step_daemon.name() == "slurmstepd"
    with slurm_lab.without_node(node):
        step_daemon.suspend()  # Or it would report the job's end, which a dead node cannot.
        try:
            training.kill()
            assert training.completed() == [("slurm", "node_lost"), ("slurm", "completed")]
        finally:
            step_daemon.resume()

    assert assert_trained(training) == [1, 21]
    lost, resumed = training.attempts
    assert node in lost["failure"]["message"]
    assert "holding" in lost["failure"]["last_lines"]
    assert resumed["node"] != node


@pytest.mark.slow
@pytest.mark.parametrize("queue", ["slurm", "kubernetes"])
def test_a_kill_during_a_save_resumes_from_the_one_before(labs, run, queue):
    def stored():
        # An upload's folder may go during the count, which `os.walk` allows and `rglob` does not.
        return sum(len(files) for _, _, files in os.walk(labs.home / "data/model-registry"))

    before = stored()
    training = run("trainer", "--hold=25", "--bulky", queue=queue)
    training.said("holding")
    wait_until(lambda: stored() > before + 20)
    training.kill()

    assert training.completed() == [(queue, "lost"), (queue, "completed")]
    assert assert_trained(training) == [1, 21]
    assert training.checkpoints()[:2] == [(2, 30), (1, 20)]


@pytest.mark.slow
def test_a_task_longer_than_its_time_limit_completes_on_slurm_as_one_task(run):
    training = run("trainer", "--pace=0.3", "--heed", queue="slurm", time_limit="8s")
    *earlier, last = training.completed()

    assert (set(earlier), last) == ({("slurm", "time_limit")}, ("slurm", "completed"))
    assert_trained(training)


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_a_task_longer_than_a_limit_that_only_slurm_knows_completes_as_one_task(run):
    training = run(
        "trainer", "--steps=125", "--interval=1000", "--pace=1", "--heed", queue="slurm-two-minutes"
    )
    *earlier, last = training.completed(timeout=360)

    assert (set(earlier), last) == ({("slurm", "time_limit")}, ("slurm", "completed"))
    assert training.attempts[0]["failure"]["message"] == "Slurm ended the job at its time limit of 2m"
    assert len(assert_trained(training, 125)) == len(earlier) + 1


@pytest.mark.slow
def test_a_job_that_slurm_preempts_saves_within_the_partitions_grace(run, slurm_lab):
    training = run("trainer", "--hold=25", "--heed", queue="slurm-patient")
    training.said("holding")
    urgent = ["--partition=urgent", "--nodelist=node2", "--cpus-per-task=32", "--output=/dev/null"]
    slurm_lab.run("sbatch", *urgent, "--wrap=true")

    assert training.completed() == [("slurm", "preempted"), ("slurm", "completed")]
    assert assert_trained(training) == [1, 26]


@pytest.mark.slow
def test_a_pod_that_its_node_can_no_longer_keep_is_lost_with_the_node(run, k8s_lab):
    training = run("trainer", "--hold=25", "--heed", queue="kubernetes")
    training.said("holding")
    k8s_lab.kubectl("taint", "nodes", "--all", "test=broken:NoExecute")
    try:
        wait_until(lambda: training.attempts[0]["released_at"])
    finally:
        k8s_lab.kubectl("taint", "nodes", "--all", "test-")

    assert training.completed() == [("kubernetes", "node_lost"), ("kubernetes", "completed")]
    assert assert_trained(training) == [1, 26]


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_a_task_on_a_silent_node_runs_on_until_its_pod_is_evicted_and_then_moves(
    labs, run, k8s_lab, delete_pod
):
    def pod_is_unready():
        ready = '-ojsonpath={..conditions[?(@.type=="Ready")].status}'
        return k8s_lab.kubectl("get", "pods", f"-lcrossdock/task={training.id}", ready) == "False"

    training = run("trainer", "--hold=25", queue="kubernetes-then-slurm")
    training.said("holding")
    with k8s_lab.silent_node():
        wait_until(pod_is_unready, timeout=120)
        assert labs.task(training.id)["status"] == "running"
        # As Kubernetes would after five minutes, were this not its only node.
        delete_pod(training.id)
        labs.wait(training.id, "completed")
        lost, *_, resumed = training.attempts
        assert (lost["failure"]["cause"], lost["released_at"]) == ("node_lost", None)

    labs.wait_released(training.id)
    wait_until(lambda: not k8s_lab.kubectl("get", "nodes", "-ojsonpath={..taints}"))
    assert resumed["cluster"] == "slurm"
    assert assert_trained(training) == [1, 21]
