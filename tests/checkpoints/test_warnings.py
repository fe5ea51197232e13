"""Who is warned and how, and whether an exit with 0 then means that the work is done."""

import signal

import pytest

from tests.checkpoints.jobs import SDK

HEEDS = (
    SDK
    + """
task.should_stop()
print("listening")
while not task.should_stop():
    time.sleep(0.01)
write("state", "saved")
task.save_checkpoint("state", step=5)
"""
)


@pytest.mark.parametrize("send", ["to the runner", "to every process"])
def test_a_script_that_saves_and_exits_with_0_on_sigterm_has_not_completed(start, send):
    job = start(HEEDS, requeue=False)
    job.says("listening")
    job.evict() if send == "to the runner" else job.signal_all(signal.SIGTERM)

    job.wait("failed")
    assert job.steps() == [5]
    assert "s to save and exit: its cluster sent SIGTERM" in job.says("The task has")


def test_a_script_that_says_that_it_has_finished_completes(start):
    job = start(HEEDS + "task.mark_finished()")
    job.says("listening")
    job.evict()
    assert job.wait("completed")["attempts"][0]["number"] == 1


@pytest.mark.slow
def test_a_callback_hears_of_the_time_limit_in_time_to_save(start):
    source = """
task.on_stop(lambda: (write("state", 1), task.save_checkpoint("state", step=9), sys.exit(0)))
try:
    time.sleep(600)
finally:
    print("left by itself")
"""
    job = start(SDK + source, time_limit="6s", requeue=False)
    assert job.wait("failed")["failure"]["cause"] == "time_limit"
    assert job.steps() == [9]
    assert "left by itself" in job.console()


@pytest.mark.slow
def test_a_sigterm_for_the_script_alone_is_no_warning(start):
    job = start(HEEDS)
    job.says("listening")
    job.runner().children()[0].terminate()
    assert job.wait("failed")["failure"]["exit_code"] == 143


def test_an_abort_is_no_warning(stack, start):
    job = start(HEEDS)
    job.says("listening")
    stack.api.post("/tasks/{task_id}/abort", task_id=job.id)
    job.wait("aborted")
    assert job.steps() == []


def test_a_full_gpu_is_named_with_its_evidence(start):
    error = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
    failure = start(f"print({error!r}); print('report\\n' * 60); sys.exit(1)").wait("failed")["failure"]
    assert (failure["cause"], failure["exit_code"]) == ("gpu_out_of_memory", 1)
    assert error in failure["message"]
    assert "batch size" in failure["remedy"]
