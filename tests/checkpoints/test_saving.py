"""`save_checkpoint` and `latest_checkpoint`, on a node and on the user's own machine."""

import json
import re
import signal
import subprocess
import sys

import pytest

from tests.checkpoints.jobs import PRELUDE, SDK
from tests.harness.waiting import wait_until

THREE_SAVES = (
    SDK
    + """
import shutil
if folder := task.latest_checkpoint():
    print("resumed with", Path(folder, "deep/state").read_text()[:7])
    sys.exit(0)
for step in (1, 2, 3):
    write("out/deep/state", f"state {step} {task.id}")
    task.save_checkpoint("out", step=step)
    write("out/deep/state", "scribbled over")
    shutil.rmtree("out")
    task.flush(wait_for_uploads=step < 3)
sys.exit(1)
"""
)


def test_the_last_few_are_kept_and_a_damaged_one_gives_way_to_the_one_before(stack, start, tmp_path):
    job = start(THREE_SAVES, keep_checkpoints=2)
    assert job.wait("failed")["attempts"][0]["checkpoint_step"] == 3
    assert re.search(r"step 3: 40 B in \d+\.\d s", job.says("Saved the checkpoint", 3))
    listed = stack.cli("task", "checkpoints", job.id[:8], "--pull", tmp_path / "pulled", "--json").stdout
    assert (tmp_path / "pulled/deep/state").read_text() == f"state 3 {job.id}"
    assert job.steps() == [3, 2]

    [newest] = json.loads(listed)
    path = "/tasks/{task_id}/checkpoints/{checkpoint_id}"
    [file] = stack.api.get(path, task_id=job.id, checkpoint_id=newest["id"])["files"]
    [stored] = stack.home.glob(f"data/**/{file['digest']}")
    stored.write_bytes(b"x" * file["size"])
    job.run_again()
    job.wait("completed")
    assert "came back damaged" in job.says("Cannot use the checkpoint of step 3")
    assert job.says("resumed with") == "resumed with state 2"

    stack.cli("task", "checkpoints", job.id, "--delete")
    assert job.steps() == []


def test_checkpoints_can_stay_on_a_volume(stack, start, tmp_path):
    (volume := tmp_path / "volume").mkdir()
    job = start(THREE_SAVES, keep_checkpoints=2, checkpoint_volume=str(volume))
    job.wait("failed")
    assert sorted(map(str, volume.glob("*/*/*"))) == sorted(each["folder"] for each in job.checkpoints())
    assert job.steps() == [3, 2]

    job.run_again()
    assert job.says("resumed with") == "resumed with state 3"

    unmounted = start("", checkpoint_volume=str(tmp_path / "nowhere")).wait("failed")["failure"]
    assert (unmounted["cause"], "is not a folder on this node" in unmounted["message"]) == (
        "checkpoint",
        True,
    )


def test_a_local_run_saves_refuses_bad_input_and_takes_sigterm_as_a_warning(stack, tmp_path):
    (tmp_path / "train.py").write_text(
        PRELUDE
        + SDK
        + """
assert task.latest_checkpoint() is None
task.set_checkpoints(keep=1)
write("state", 1)
os.mkdir("empty")
for path, step in (("missing", 1), ("empty", 1), ("state", -1), ("state", "7")):
    try:
        task.save_checkpoint(path, step)
    except ValueError as error:
        print(error)
task.save_checkpoint("state", step=1)
assert Path(task.latest_checkpoint(), "state").read_text() == "1"
assert not task.should_stop()
write("id", task.id)
while not task.should_stop():
    time.sleep(0.01)
task.save_checkpoint("state", step=2)
"""
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "train.py"], cwd=tmp_path, env=stack.env, **pipes) as script:
        wait_until(lambda: script.poll() is not None or (tmp_path / "id").exists())
        script.send_signal(signal.SIGTERM)
        out, err = script.communicate()

    assert script.returncode == 0, err
    expected = ("missing cannot be read", "empty holds no file", "step is -1", "step is '7'")
    assert all(line.startswith(words) for line, words in zip(out.splitlines(), expected, strict=True))
    assert "crossdock: Saved the checkpoint of step 2" in err
    task_id = (tmp_path / "id").read_text()
    assert stack.task(task_id)["status"] == "aborted"
    assert len(stack.api.get("/tasks/{task_id}/checkpoints", task_id=task_id)["items"]) == 1
    fetch = (
        f"import os, crossdock; print(os.listdir(crossdock.Task.get_task({task_id!r}).latest_checkpoint()))"
    )
    assert stack.python("-c", fetch).stdout == "['state']\n"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--checkpoint-dir", "/data/out"], "from the working directory"),
        (["--checkpoint-dir", "."], "a path of its own"),
        (["--checkpoint-volume", "out"], "an absolute path"),
        (["--checkpoint-marker", "done"], "need --checkpoint-dir"),
        (["--stop-signal", "KILL"], "SIGUSR1"),
    ],
)
@pytest.mark.slow
def test_a_wrong_option_is_refused_with_what_would_do(stack, tmp_path, options, words):
    done = stack.cli("run", *options, "--", "true", cwd=tmp_path, check=False)
    assert done.returncode
    assert words in done.stderr
