"""A task that is preempted, runs out of time or is killed goes on from its last checkpoint."""

import asyncio
import hashlib
import signal
import socket

import asyncpg
import pytest

from crossdock import errors
from crossdock._api import Api
from crossdock._files.transfer import PIECE
from tests.checkpoints.jobs import SDK
from tests.harness.stack import LOCAL
from tests.harness.waiting import wait_until

TRAINS = (
    SDK
    + """
folder = task.latest_checkpoint()
step = int(Path(folder, "step").read_text()) if folder else 0
while not (folder and Path(os.environ["GATES"], "finish").exists()):
    step += 1
    task.get_logger().report_scalar("loss", "train", 1 / step, step)
    if task.should_stop():
        write("out/step", step)
        task.save_checkpoint("out", step=step)
        sys.exit(0)
    if step == 3:
        print("training")
    time.sleep(0.02)
task.get_logger().report_scalar("loss", "train", 0, step + 1)
"""
)
REQUEUED_ONCE = [("requeued", "preempted"), ("completed", None)]


@pytest.fixture(scope="module")
def stack(start_stack):
    """`one` and `brief` share room for a single task."""
    return start_stack(
        {
            "clusters": {"local": LOCAL, "one": LOCAL | {"capacity": {"cpu": 1}}},
            "queues": {
                "one": {"targets": [{"cluster": "one"}]},
                "brief": {"targets": [{"cluster": "one"}], "grace": 1},
                "hasty": {"targets": [{"cluster": "local"}], "start_deadline": 2},
            },
        }
    )


def preempt(stack):
    return stack.submit("pass", "one", priority=1)


def resumptions(stack, job):
    return stack.api.get("/tasks/{task_id}/metrics", task_id=job.id)["resumed"]


def test_a_preempted_task_saves_makes_way_and_goes_on_with_one_curve(stack, start):
    job = start(TRAINS, queue="one")
    job.says("training")
    job.open("finish")
    urgent = stack.wait(preempt(stack), "completed")

    first, second = job.wait("completed")["attempts"]
    assert job.ends() == REQUEUED_ONCE
    assert first["released_at"] <= urgent["attempts"][0]["created_at"] <= second["created_at"]
    [step] = job.steps()
    assert first["checkpoint_step"] == step
    assert f"step {step} " in job.says("Resuming from")
    [curve] = stack.api.get("/tasks/{task_id}/scalars", task_id=job.id)["items"]
    assert curve["steps"] == list(range(1, step + 2))


def test_a_resumed_attempt_is_marked_and_voids_what_came_after_its_checkpoint(stack, start):
    source = """
resumed = task.latest_checkpoint()
for step in [3] if resumed else range(1, 6):
    task.get_logger().report_scalar("loss", "train", 2 if resumed else 1, step)
    if step == 2:
        write("out/step", step)
        task.save_checkpoint("out", step=step)
task.flush(wait_for_uploads=True)
sys.exit(0 if resumed else 1)
"""
    job = start(SDK + source, retries=1)
    job.wait("completed")

    [curve] = stack.api.get("/tasks/{task_id}/scalars", task_id=job.id)["items"]
    assert (curve["steps"], curve["values"]) == ([1, 2, 3], [1, 1, 2])
    assert resumptions(stack, job) == [{"attempt": 2, "step": 2}]


def test_reading_back_an_attempts_own_checkpoint_is_no_resumption(stack, start):
    source = 'write("out/step", 1)\ntask.save_checkpoint("out", step=1)\nassert task.latest_checkpoint()'
    job = start(SDK + source)
    job.wait("completed")
    assert resumptions(stack, job) == []


def test_a_plain_command_finishes_the_save_under_way_before_it_is_signalled(stack, start):
    source = """
if Path("out").exists():
    sys.exit(Path("out/state").read_text() != "both halves")
os.mkdir("out")
with open("out/state", "w") as file:
    print("both", end="", file=file, flush=True)
    until("go on")
    file.write(" halves")
until("never")
"""
    job = start(source, queue="one", checkpoint_dir="out", checkpoint_quiet=0.5)
    job.says("at go on")
    preempt(stack)
    job.says("to save and exit")
    job.open("go on")

    job.wait("completed")
    assert job.ends() == REQUEUED_ONCE
    assert resumptions(stack, job) == [{"attempt": 2, "step": 1}]


@pytest.mark.parametrize(
    "deaf",
    [SDK + "task.should_stop()", "signal.signal(signal.SIGTERM, signal.SIG_IGN)"],
    ids=["never asks", "ignores the signal"],
)
def test_a_task_that_finishes_without_hearing_the_warning_is_completed(stack, start, deaf):
    job = start(f"{deaf}\nuntil('finish')\ntime.sleep(0.3)", queue="one")
    job.says("at finish")
    preempt(stack)
    job.says("to save and exit")
    job.open("finish")

    job.wait("completed")
    assert job.ends() == [("completed", None)]


@pytest.mark.slow
def test_a_task_that_ignores_the_warning_is_killed_by_its_runner(stack, start):
    job = start("signal.signal(signal.SIGTERM, signal.SIG_IGN)\nuntil('never')", queue="brief", requeue=False)
    job.says("at never")
    [script] = job.runner().children()
    stack.wait(preempt(stack), "completed")

    assert not script.is_running()
    assert job.ends() == [("failed", "preempted")]
    assert job.says("Stopped: ")


def test_a_task_longer_than_its_time_limit_completes_as_one_task(start):
    job = start(TRAINS, time_limit="6s")
    job.open("finish")
    job.wait("completed")
    assert job.ends() == [("requeued", "time_limit"), ("completed", None)]


def test_a_kill_during_a_save_resumes_from_the_one_before_and_fences_the_old_attempt(stack, start, tmp_path):
    source = f"""
if folder := task.latest_checkpoint():
    print("resumed with", Path(folder, "small").read_text())
    until("finish")
    sys.exit(0)
write({str(tmp_path / "token")!r}, os.environ["CROSSDOCK_TOKEN"])
write("out/small", "first")
task.save_checkpoint("out", step=1)
until("second")
write("out/small", "second")
write("out/large", "x" * {PIECE + 1})
task.save_checkpoint("out", step=2)
until("never")
"""
    job = start(SDK + source)
    job.says("Saved the checkpoint of step 1")

    def half_is_stored():
        return any(stack.home.glob(f"data/**/{hashlib.sha256(b'second').hexdigest()}"))

    async def kill_while_the_large_file_is_held_up():
        connection = await asyncpg.connect(stack.database_url)
        try:
            await connection.execute("BEGIN; LOCK TABLE model_registry.uploads")
            job.open("second")
            wait_until(half_is_stored)
            job.signal_all(signal.SIGKILL)
        finally:
            await connection.close()

    asyncio.run(kill_while_the_large_file_is_held_up())
    assert job.says("resumed with") == "resumed with first"
    wait_until(lambda: not half_is_stored())

    old = Api(stack.api.credentials._replace(token=(tmp_path / "token").read_text()))
    files = [{"path": "small", "digest": hashlib.sha256(b"first").hexdigest(), "size": 5}]
    with pytest.raises(errors.NotLoggedIn, match="has ended"):
        old.post("/tasks/{task_id}/checkpoints", {"step": 2, "files": files}, task_id=job.id)
    with pytest.raises(errors.NotLoggedIn, match="has ended"):
        old.post("/models", {"name": "late", "files": files})
    job.open("finish")
    job.wait("completed")
    assert (job.steps(), job.ends()) == ([1], [("requeued", "lost"), ("completed", None)])


def test_code_that_never_arrives_fails_at_the_start_deadline(start):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        code = {"repository": f"http://127.0.0.1:{silent.getsockname()[1]}/repo.git"}
        failure = start("", queue="hasty", code=code).wait("failed")["failure"]
    assert failure["cause"] == "code"
    assert "start deadline" in failure["message"]
