"""One task, from a working tree to a node with no network and back."""

import json

import pytest

from tests.harness.packages import write_files
from tests.harness.waiting import wait_until

TRAIN = """
import os, pathlib, socket, time
import greeting
from crossdock import OutputModel, Task

print("interfaces", [name for _, name in socket.if_nameindex()], "offline", os.environ["HF_HUB_OFFLINE"])
print("has", greeting.VERSION, pathlib.Path("words/a.txt").read_text(), pathlib.Path("base/weights").read_text())
task = Task.init(project_name="Relay", task_name="sealed")
task.get_logger().report_scalar("loss", "train", 0.5, 0)
while "go" not in Task.get_task(task.id).get_tags():
    time.sleep(0.2)
task.get_logger().report_scalar("loss", "train", 0.25, 1)
task.upload_artifact("scores", {"best": 0.25})
pathlib.Path("tuned.bin").write_bytes(bytes(range(256)) * 40_000)
OutputModel(task=task, name="tuned").update_weights("tuned.bin")
"""


@pytest.mark.slow
def test_a_task_is_staged_runs_with_no_network_and_is_relayed_back(start_site, tmp_path):
    site = start_site()
    stack = site.stack
    site.index.add("greeting", "1.2")
    stack.cli("dataset", "push", write_files(tmp_path / "words", {"a.txt": "some words"}))
    stack.cli("model", "push", write_files(tmp_path / "base", {"weights": "base weights"}))
    code = write_files(tmp_path / "code", {"train.py": TRAIN, "requirements.txt": "greeting"})
    options = "--queue=sealed", "--dataset=words", "--model=base", "--json"
    task_id = json.loads(stack.cli("run", *options, "--", "python", "train.py", cwd=code).stdout)["id"]

    def curve():
        found = stack.api.get("/tasks/{task_id}/scalars", task_id=task_id)["items"]
        return found and found[0]["values"]

    stack.wait(task_id, "running")
    assert wait_until(curve) == [0.5]
    stack.api.patch("/tasks/{task_id}", {"patch": {"tags": ["go"]}}, task_id=task_id)
    task = stack.wait(task_id, "completed")

    console = stack.console(task_id)
    assert "interfaces ['lo'] offline 1" in console
    assert "has 1.2 some words base weights" in console
    assert "Building an environment from requirements.txt" in console
    assert curve() == [0.5, 0.25]
    assert "greeting==1.2" in task["packages"]["resolved"]["requirements"]
    assert list(task["artifacts"]) == ["scores"]
    stack.cli("model", "pull", "tuned@latest", tmp_path / "pulled")
    assert (tmp_path / "pulled/tuned.bin").read_bytes() == bytes(range(256)) * 40_000
    wait_until(lambda: not site.folders(task_id))
