"""Open MPI. On the Slurm lab it goes through SSH; the lab's pods have none."""

import pytest


@pytest.mark.slow
def test_an_all_reduce_over_two_nodes_gives_the_right_sum(site, run):
    text = "$(two 'words')\\"
    task = run("all_reduce", processes=2, env={"TEXT": text}, **site.mpi())
    task.wait("completed")

    assert task.lines("sum") == [
        (rank // 2, f"sum 30 at rank {rank}.{rank % 2} with {text}") for rank in range(4)
    ]
    [(_, way)] = task.lines("The task reaches")
    assert {"slurm": "through SSH", "kubernetes": "through its own connection", "host": ""}[site.kind] in way
    assert not task.processes()


@pytest.mark.slow
def test_when_rank_1_exits_while_rank_0_sleeps_both_stop_and_rank_1_is_the_cause(site, run):
    task = run("all_reduce", 1, **site.mpi())
    failure = task.failure()

    assert failure["message"].startswith("rank 1 failed first, on node 1 ")
    assert (failure["rank"], failure["node_rank"], failure["exit_code"]) == (1, 1, 3)
    assert "sum 5 at rank 1.0 with None" in failure["last_lines"]
    assert not task.processes()


@pytest.mark.only_on("host")
@pytest.mark.slow
def test_one_node_needs_no_way_to_another(site, run):
    task = run("all_reduce", nodes=1, processes=3, **site.mpi())
    task.wait("completed")

    assert [text[:6] for _, text in task.lines("sum")] == ["sum 14"] * 3


@pytest.mark.slow
@pytest.mark.only_on("host")
def test_the_ranks_of_every_node_hear_of_the_time_limit(site, run):
    source = """
import time
from crossdock import Task
task = Task.init()
while not task.should_stop():
    time.sleep(0.05)
print("heard")
"""
    task = run(source, time_limit=20, **site.mpi())

    assert task.failure()["cause"] == "time_limit"
    assert task.lines("heard") == [(0, "heard"), (1, "heard")]


@pytest.mark.slow
def test_a_rank_with_a_handler_of_its_own_has_the_grace_to_save(site, run):
    source = """
import signal, time
warnings = []
signal.signal(signal.SIGTERM, lambda *_: warnings.append(1))
print("up")
while not warnings:
    time.sleep(0.05)
time.sleep(3)
print("saved after", len(warnings))
"""
    task = run(source, requeue=False, **site.mpi())
    task.said("up", 2)
    [mpirun] = [each for each in task.processes() if each.name() in ("mpirun", "orterun", "prterun")]
    mpirun.parent().terminate()
    task.wait("failed")

    assert task.lines("saved") == [(0, "saved after 1"), (1, "saved after 1")]
