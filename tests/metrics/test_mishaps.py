"""Whole tasks, on the real stack, that are killed, fork, or fill their disk."""

import signal
import subprocess
import sys
import textwrap

import pytest

from crossdock._tracking.reading import reported_scalars

INIT = """
import os, signal, sys, time
from crossdock import Task
task = Task.init(project_name="mishaps", task_name="test")
log = task.get_logger()
print("id", task.id, flush=True)
"""
KILLED = """
began, step = time.monotonic(), 0
while (seconds := time.monotonic() - began) < 2:
    log.report_scalar("loss", "train", seconds, step)
    step += 1
    time.sleep(0.001)
os.kill(os.getpid(), signal.SIGKILL)
"""


def run_here(stack, folder, source, before=(), env=None):
    (folder / "train.py").write_text(INIT + textwrap.dedent(source))
    command = [*before, sys.executable, "train.py"]
    env = stack.env | (env or {})
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=120)
    assert "id " in done.stdout, done.stderr
    return done.stdout.split("id ")[-1].split()[0], done


def assert_all_but_the_last_second(stack, task_id):
    curve = reported_scalars(stack.api, task_id)["loss"]["train"]
    assert curve["x"] == list(range(len(curve["x"])))
    assert curve["y"][-1] >= 1


def test_a_killed_script_loses_at_most_its_last_second(stack):
    task_id = stack.submit(INIT + KILLED)
    stack.wait(task_id, "failed")
    assert_all_but_the_last_second(stack, task_id)


@pytest.mark.slow
def test_so_does_one_whose_shipper_dies_with_it(stack, tmp_path):
    task_id, done = run_here(stack, tmp_path, KILLED)
    assert done.returncode == -signal.SIGKILL
    assert_all_but_the_last_second(stack, task_id)


def test_loaders_forked_while_threads_report_neither_hang_nor_repeat(stack, tmp_path):
    task_id, done = run_here(
        stack,
        tmp_path,
        """
        import multiprocessing, threading
        def report(series):
            for step in range(3000):
                log.report_scalar("loss", series, step, step)
                if step % 100 == 0:
                    log.flush()
                    time.sleep(0.005)
            sys.stdout.write(f"done {series}\\n")
            sys.stdout.flush()
        workers = [threading.Thread(target=report, args=[f"thread {n}"]) for n in range(3)]
        workers += [multiprocessing.get_context("fork").Process(target=report, args=[f"loader {n}"]) for n in range(6)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        """,
    )
    assert done.returncode == 0, done.stderr
    stack.wait(task_id, "completed")
    chart = reported_scalars(stack.api, task_id)["loss"]
    assert len(chart) == 9
    assert all(curve["x"] == curve["y"] == list(range(3000)) for curve in chart.values())
    lines = [line for line in stack.console(task_id) if line.startswith("done")]
    assert sorted(lines) == sorted(f"done {series}" for series in chart)


@pytest.mark.parametrize("when", ["before", "during"])
def test_training_goes_on_with_a_full_disk_and_its_points_arrive(stack, tmp_path, when):
    private = ["unshare", "--mount", "--map-root-user"]
    if sys.platform != "linux" or subprocess.run([*private, "true"]).returncode:
        pytest.skip("a small disk needs a mount namespace, which this machine does not allow")
    (disk := tmp_path / "disk").mkdir()
    fill = 'cat /dev/zero > "$TMPDIR/filling" 2>&-'
    mount = (
        f'mount -t tmpfs -o size=256k none "$TMPDIR" && {{ {fill if when == "before" else ":"}; exec "$@"; }}'
    )
    task_id, done = run_here(
        stack,
        tmp_path,
        f"""
        os.system({fill!r})
        assert os.statvfs(os.environ["TMPDIR"]).f_bavail == 0
        for step in range(20_000):
            log.report_scalar("loss", "train", 0.5, step)
        print("trained")
        """,
        before=[*private, "sh", "-c", mount, "sh"],
        env={"TMPDIR": str(disk), "CROSSDOCK_CACHE": str(disk), "HOME": str(disk)},
    )
    assert done.returncode == 0, done.stderr
    stack.wait(task_id, "completed")
    assert reported_scalars(stack.api, task_id)["loss"]["train"]["x"] == list(range(20_000))
    assert "trained" in stack.console(task_id)
