"""Crossdock itself takes a job away: for a task of higher priority, or for a cluster that has room."""

from contextlib import suppress

import psutil
import pytest

from tests.harness.waiting import wait_until


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("cluster", ["slurm", pytest.param("kubernetes", marks=pytest.mark.slow)])
@pytest.mark.parametrize("runner", ["working", pytest.param("frozen", marks=pytest.mark.slow)])
def test_a_victim_that_ignores_sigterm_holds_its_gpu_until_it_is_gone(labs, run, cluster, runner):
    victim = run("stubborn", queue=f"{cluster}-gpu")
    victim.said("holding")
    script, its_runner = victim.processes()
    if runner == "frozen":  # So it is the launcher that must end the job.
        its_runner.suspend()
    urgent = labs.submit("pass", f"{cluster}-gpu", priority=10)

    [placed] = wait_until(lambda: labs.task(urgent)["attempts"], timeout=90)
    assert not alive(script)
    assert not alive(its_runner)
    assert placed["created_at"] >= victim.attempts[0]["released_at"]
    labs.wait(urgent, "completed")
    assert victim.completed() == [(cluster, "preempted"), (cluster, "completed")]
    assert runner == "frozen" or "ignoring SIGTERM" in victim.console


@pytest.mark.parametrize(
    ("first", "words", "second"),
    [
        ("slurm", "JobHeldUser", "kubernetes"),
        pytest.param("kubernetes", "Unschedulable", "slurm", marks=pytest.mark.slow),
    ],
)
def test_a_task_that_its_cluster_leaves_pending_spills_over(labs, slurm_lab, k8s_lab, first, words, second):
    task_id = labs.submit("print('ran')", f"{first}-held")
    labs.wait(task_id, "completed")
    withdrawn, ran = labs.wait_released(task_id)["attempts"]

    assert (withdrawn["cluster"], withdrawn["failure"]["cause"]) == (first, "withdrawn")
    assert words in withdrawn["failure"]["message"]
    assert (ran["cluster"], labs.console(task_id).count("ran")) == (second, 1)
    assert withdrawn["id"] not in slurm_lab.run("squeue", "--noheader", "--format=%j")
    wait_until(lambda: withdrawn["id"] not in k8s_lab.kubectl("get", "jobs,pods", "--output=name"))
