"""Several nodes with no launcher: how they start, end and fail together."""

import re
import signal

import pytest

from tests.harness.waiting import wait_until

SLEEPS = "import time; print('up'); time.sleep(600)"
RANK_1_EXITS = """
import os, sys, time
if os.environ["RANK"] == "1":
    print("the last words of rank 1")
    sys.exit(3)
time.sleep(600)
"""


def test_the_nodes_meet_at_the_rendezvous_and_each_has_its_console(run):
    task = run("meeting", env={"MASTER_PORT": "1"})
    task.wait("completed")

    assert task.lines("Crossdock sets") == [
        (0, "Crossdock sets MASTER_PORT itself, in place of the task's own")
    ]
    assert task.lines("heard") == [(0, "heard 1")]
    assert task.lines("variables") == [
        (0, "variables [0, 2, 0, 2, 0, 1]"),
        (1, "variables [1, 2, 1, 2, 1, 1]"),
    ]
    assert task.causes() == ["completed"]


@pytest.mark.slow_on("kubernetes")
def test_when_rank_1_exits_while_rank_0_sleeps_both_stop_and_rank_1_is_the_cause(run):
    task = run(RANK_1_EXITS)
    failure = task.failure()

    assert re.fullmatch(
        r"rank 1 failed first, on node 1 \(.+\): the command exited with status 3", failure["message"]
    )
    assert (failure["rank"], failure["node_rank"], failure["exit_code"]) == (1, 1, 3)
    assert failure["last_lines"] == ["the last words of rank 1"]
    assert not task.processes()
    assert task.causes() == ["exit_code"]


@pytest.mark.slow_on("slurm")
def test_when_one_node_is_taken_away_the_whole_group_restarts_from_the_last_checkpoint(site, run):
    task = run("stepping")
    task.said("holding", 2)
    if site.kind == "kubernetes":
        second = f"crossdock/task={task.id},batch.kubernetes.io/job-completion-index=1"
        site.lab.kubectl("delete", "pod", "--wait=false", f"--selector={second}")
    else:
        command = task.on_node(1)
        command.parent().kill()
        command.kill()
    first, _ = task.wait("completed")["attempts"]

    assert task.causes() == ["preempted" if site.kind == "kubernetes" else "node_lost", "completed"]
    assert first["failure"]["node_rank"] == 1
    assert task.lines("from step 10") == [(0, "from step 10"), (1, "from step 10")]
    assert task.lines("weight") == [(0, "weight 210"), (1, "weight 210")]
    wait_until(lambda: not task.processes())


@pytest.mark.slow_on("slurm", "kubernetes")
def test_a_node_that_never_comes_is_named_with_the_address_within_the_deadline(run):
    task = run(SLEEPS, queue="without-1", rendezvous_timeout=1)
    failure = task.failure()

    assert failure["cause"] == "rendezvous"
    assert re.match(
        r"rank 1 \(node 1 of 2\) did not reach node 0 at [\d.]+:\d+ within 1 s", failure["message"]
    )
    assert not task.lines("up")


@pytest.mark.only_on("host")
def test_another_node_reports_that_node_0_never_came(run):
    task = run(SLEEPS, queue="without-0", rendezvous_timeout=1, processes=2)

    assert task.failure()["message"].startswith("ranks 0-1 (node 0 of 2) did not start within 1 s")
    assert task.causes() == ["rendezvous"]


@pytest.mark.slow
@pytest.mark.only_on("kubernetes")
def test_a_pod_that_has_no_room_is_told_of_while_the_other_waits_and_when_it_gives_up(site, run):
    cpus = int(site.lab.kubectl("get", "nodes", "-ojsonpath={..allocatable.cpu}"))
    task = run(SLEEPS, resources={"cpu": cpus * 0.51}, rendezvous_timeout=10)
    wait_until(lambda: "Insufficient cpu" in (site.stack.task(task.id)["reason"] or ""))

    assert re.search("within 10 s.*the cluster says: .*Insufficient cpu", task.failure()["message"])


@pytest.mark.only_on("host")
def test_a_node_that_ends_well_leaves_the_others_at_work(run):
    task = run("import os, time; time.sleep(int(os.environ['RANK']) % 2); print('done')", nodes=3)
    task.wait("completed")

    assert task.lines("done") == [(0, "done"), (1, "done"), (2, "done")]


@pytest.mark.only_on("host")
def test_an_error_that_only_tells_of_a_peer_is_not_the_first_cause_even_if_it_comes_first(run):
    source = """
import os, time
if os.environ["RANK"] == "0":
    raise RuntimeError("Connection closed by peer")
time.sleep(1)
raise ValueError("CUDA out of memory")
"""
    failure = run(source).failure()

    assert (failure["cause"], failure["rank"]) == ("gpu_out_of_memory", 1)


@pytest.mark.only_on("host")
def test_an_abort_stops_every_node(site, run):
    task = run(SLEEPS)
    task.said("up", 2)
    site.stack.api.post("/tasks/{task_id}/abort", task_id=task.id)
    task.wait("aborted")

    assert not task.processes()


@pytest.mark.only_on("host")
def test_the_others_stop_when_node_0_is_lost(run):
    task = run(SLEEPS, requeue=False)
    task.said("up", 2)
    task.on_node(0).parent().kill()

    assert task.failure()["cause"] == "lost"
    assert task.lines("Stopping") == [(1, "Stopping: node 0 was lost")]
    assert not task.processes()


@pytest.mark.only_on("host")
def test_a_warning_to_one_node_reaches_all_and_each_keeps_its_grace(run):
    source = """
import os, time
from crossdock import Task
task = Task.init()
task.should_stop()
print("up")
while not task.should_stop():
    time.sleep(0.05)
time.sleep(0 if os.environ["RANK"] == "1" else 1)
print("saved")
"""
    task = run(source, requeue=False)
    task.said("up", 2)
    task.on_node(1).parent().send_signal(signal.SIGTERM)

    assert task.failure()["node_rank"] == 1
    assert task.lines("saved") == [(0, "saved"), (1, "saved")]


@pytest.mark.slow
@pytest.mark.only_on("host")
def test_a_rank_that_fails_once_another_has_left_for_the_time_limit_is_not_the_cause(run):
    source = """
import os, pathlib, sys, time
from crossdock import Task
left = pathlib.Path(os.environ["CROSSDOCK_WORK"]).with_name("left")
if os.environ["RANK"] == "0":
    task = Task.init()
    while not task.should_stop():
        time.sleep(0.05)
    left.touch()
    time.sleep(600)
while not left.exists():
    time.sleep(0.05)
sys.exit("the coordinator went away")
"""
    task = run(source, time_limit=20)

    assert task.failure()["cause"] == "time_limit"
    assert task.lines("the coordinator") == [(1, "the coordinator went away")]


@pytest.mark.slow
@pytest.mark.only_on("host")
def test_ranks_that_have_met_are_not_missed_though_they_end_at_once_or_pass_their_own_rank(run):
    source = """
import os, time, types
from crossdock._group import roll_call
torch, node = types.SimpleNamespace(init_process_group=lambda *_, **__: None), int(os.environ["RANK"])
roll_call.watch_torch(torch)
os.environ["WORLD_SIZE"] = "4"
for local in range(2):
    torch.init_process_group("gloo", rank=2 * node + local, world_size=4)
time.sleep(0 if node else 8)
"""
    run(source, rendezvous_timeout=5).wait("completed")


@pytest.mark.only_on("host")
def test_only_node_0_registers_the_output_and_only_if_all_end_well(site, run):
    source = (
        "import os, time; open('m', 'w').write('x'); r = int(os.environ['RANK']); time.sleep(r); exit(r * {})"
    )
    good, bad = (run(source.format(status), output_model="m") for status in (0, 3))
    good.wait("completed"), bad.wait("failed")

    assert [len(list(site.stack.api.pages("/models", {"task": each.id}))) for each in (good, bad)] == [1, 0]


@pytest.mark.only_on("host")
def test_the_nodes_of_one_host_have_gpus_of_their_own(run):
    task = run(
        "import os; print('gpus', os.environ['CUDA_VISIBLE_DEVICES'], os.environ['PET_NPROC_PER_NODE'])",
        resources={"gpu": 2},
    )
    task.wait("completed")

    assert task.lines("gpus") == [(0, "gpus 0,1 2"), (1, "gpus 2,3 2")]


@pytest.mark.only_on("host")
@pytest.mark.parametrize(
    ("launcher", "command", "words"),
    [
        ("torchrun", ["python", "-c", ""], "the launcher torchrun needs torch"),
        ("ray", ["python", "-c", ""], "the launcher ray needs Ray"),
        ("torchrun", ["accelerate", "launch", "train.py"], "would start accelerate in each of its processes"),
    ],
)
def test_a_launcher_that_cannot_work_says_why(run, launcher, command, words):
    failure = run(command, launcher=launcher, nodes=1).failure()

    assert (failure["cause"], words in failure["message"]) == ("environment", True), failure


@pytest.mark.slow
@pytest.mark.only_on("host")
def test_a_group_stops_together_while_the_control_plane_is_down(site, run):
    task = run(SLEEPS)
    task.said("up", 2)
    site.stack.stop()
    try:
        task.on_node(1).send_signal(signal.SIGUSR2)
        wait_until(lambda: not task.processes())
    finally:
        site.stack.start()

    assert task.failure()["rank"] == 1


@pytest.mark.slow
@pytest.mark.only_on("host")
def test_nodes_that_an_outage_keeps_apart_are_not_blamed(site, run):
    task = run(SLEEPS, queue="without-1", rendezvous_timeout=15, requeue=False)
    [attempt] = task.wait("running")["attempts"]
    site.stack.stop()
    try:
        spooled = f"data/host-launcher/jobs/*{attempt['id']}/work/node-0/spool/*"
        wait_until(lambda: any(b"Failed: " in each.read_bytes() for each in site.stack.home.glob(spooled)))
    finally:
        site.stack.start()
    failure = task.failure()

    assert failure["cause"] == "lost"
    assert failure["message"].endswith("within 15 s, while Crossdock was out of reach")
