"""A run that begins with no connection is recorded, and uploaded later."""

import json
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import pytest

from crossdock import Task, errors
from crossdock._artifacts import Artifact
from crossdock._tracking.reading import reported_scalars, reported_single_values
from tests.harness.waiting import wait_until

OFFLINE = {"CROSSDOCK_OFFLINE": "1"}
WHOLE = """
import argparse, subprocess
parser = argparse.ArgumentParser()
parser.add_argument("--key")
parser.add_argument("--rate", type=float, default=0.1)
parser.parse_args()
task = Task.init(project_name="Train", task_name="On the way", tags=["first"])
assert Task.is_offline() and task.status == "running"
task.add_tags(["second"])
for step in range(3):
    print("step", step)
    task.get_logger().report_scalar("loss", "train", step / 2, step)
print(os.environ["CROSSDOCK_TOKEN"])
task.upload_artifact("summary", {"best": 2}, metadata={"epoch": 1})
assert task.artifacts["summary"].get() == {"best": 2}
worker = "from crossdock import Task; task = Task.init(); task.upload_artifact('note', 'from a worker')"
subprocess.run([sys.executable, "-c", worker + "; task.get_logger().report_single_value('worker', 1)"], check=True)
weights = Path(os.environ["CROSSDOCK_OFFLINE_DIR"]).with_name("weights")
weights.mkdir()
for name, times in (("config", 1), ("vocabulary", 2), ("tensors", 300_000)):
    (weights / name).write_text(task.id * times)
model = OutputModel(task=task, name=task.id)
model.update_weights_package(weights_path=weights)
task.upload_artifact("large", task.id * 300_000)
assert task.artifacts["large"].get() == task.id * 300_000
task.get_logger().report_table("scores", "test", 0, [["f1"], [1]])
model.tags = ["good"]
"""
LONG = """
task = Task.init()
for step in range(60_000):
    task.get_logger().report_scalar("loss", "train", step, step)
for line in range(300):
    print(line, "x" * 5000)
task.upload_artifact("note", task.id)
"""


def artifact(stack, task, name):
    return Artifact(stack.api, name, task["artifacts"][name]).get()


def moment(stamp):
    return datetime.fromisoformat(stamp).timestamp()


def assert_long_run_is_whole(stack, task_id):
    task = stack.task(task_id)
    assert (task["status"], len(task["attempts"])) == ("completed", 1)
    assert stack.console(task_id) == [f"{line} {'x' * 5000}" for line in range(300)]
    assert reported_scalars(stack.api, task_id)["loss"]["train"]["x"] == list(range(60_000))
    assert artifact(stack, task, "note") == task_id


@pytest.fixture
def in_process(stack, laptop, monkeypatch):
    for name, value in (stack.env | laptop.env | {"CROSSDOCK_PATIENCE": "0"}).items():
        monkeypatch.setenv(name, value)


@pytest.mark.usefixtures("in_process")
def test_a_laptop_with_no_connection_records_all_of_a_run_and_uploads_it_later(stack, laptop):
    laptop.link.up, before = False, time.time()
    task_id, said = laptop.run(WHOLE, "--key", stack.token)
    after = time.time()

    assert f"does not answer at {laptop.link.url}, so this run is recorded offline" in said.splitlines()[0]
    assert said.splitlines()[1].endswith(f"crossdock offline upload {task_id[:8]}")
    assert not any(
        stack.token.encode() in path.read_bytes() for path in laptop.runs.rglob("*") if path.is_file()
    )
    assert [(run["id"], run["status"]) for run in laptop.listed()] == [(task_id, "completed")]

    laptop.link.up = True
    assert "is uploaded: completed" in laptop.offline("upload").stderr

    task = stack.task(task_id)
    assert (task["name"], task["project"], task["tags"]) == ("On the way", "Train", ["first", "second"])
    assert before < moment(task["created_at"]) == moment(task["started_at"]) < moment(task["ended_at"])
    assert moment(task["ended_at"]) < after + 0.5
    assert (task["status"], task["attempts"][0]["cluster"]) == ("completed", None)
    assert task["parameters"]["Args"]["rate"]["value"] == "0.1"
    assert (task["command"][:2], bool(task["code"]["snapshot"])) == (["python", "script.py"], True)
    assert stack.console(task_id)[:3] == ["step 0", "step 1", "step 2"]
    assert reported_scalars(stack.api, task_id)["loss"]["train"]["y"] == [0, 0.5, 1]
    assert reported_single_values(stack.api, task_id) == {"worker": 1}
    assert (artifact(stack, task, "summary"), artifact(stack, task, "note")) == ({"best": 2}, "from a worker")
    [model] = Task.get_task(task_id).get_models()["output"]
    files = {path.name: path.read_text() for path in Path(model.get_local_copy()).iterdir()}
    assert files == {"config": task_id, "vocabulary": task_id * 2, "tensors": task_id * 300_000}
    assert model.tags == ["good"]
    assert [plot["title"] for plot in stack.api.pages("/tasks/{task_id}/plots", task_id=task_id)] == [
        "scores"
    ]
    assert laptop.kept() == []


@pytest.mark.usefixtures("in_process")
def test_an_upload_cut_at_any_step_goes_on_and_repeats_nothing(stack, laptop, tmp_path):
    task_id, _ = laptop.run(LONG, **OFFLINE)
    copy = shutil.copytree(laptop.runs / task_id, tmp_path / "copy")
    laptop.link.swallow_answer = True

    files = "PUT .*/files/|/files/bundles"  # Bundled if the store lacks more than one.
    steps = ("POST /api/v1/tasks ", "local-runs", "number=2&", "number=3&", files, "PATCH", "/end ")
    for number, step in enumerate(steps):
        laptop.link.up, laptop.link.cut_at = True, step
        with pytest.raises(errors.Unavailable):
            Task.import_offline_session(copy if number % 2 else task_id)
        assert laptop.kept() == [task_id]
        assert (stack.task(task_id)["status"] == "completed") == (step == "/end ")

    laptop.link.up = True
    assert Task.import_offline_session(task_id) == Task.import_offline_session(copy) == task_id
    assert_long_run_is_whole(stack, task_id)
    assert (laptop.kept(), copy.exists()) == ([], True)


@pytest.mark.slow
def test_uploads_at_the_same_time_and_from_a_copy_make_one_task(stack, laptop, tmp_path):
    task_id, _ = laptop.run(LONG, **OFFLINE)
    copy = shutil.copytree(laptop.runs / task_id, tmp_path / "copy")
    with ThreadPoolExecutor() as pool:
        here = [pool.submit(laptop.offline, "upload") for _ in range(2)]
        elsewhere = pool.submit(laptop.offline, "upload", copy, CROSSDOCK_OFFLINE_DIR=str(tmp_path / "other"))
    assert all(upload.result().returncode == 0 for upload in (*here, elsewhere))
    assert_long_run_is_whole(stack, task_id)


def test_a_running_run_is_left_alone_and_once_killed_uploads_as_killed(stack, laptop):
    script = laptop.start("Task.init().get_logger().report_single_value('score', 1)\npause()", **OFFLINE)
    task_id = laptop.until_paused(script)
    wait_until(lambda: any(b"paused" in path.read_bytes() for path in laptop.runs.glob("*/spool/*.spool1")))

    assert "is still running, and is left alone" in laptop.offline("upload").stderr
    with pytest.raises(errors.NotFound):
        stack.task(task_id)

    script.send_signal(signal.SIGKILL)
    script.wait()
    laptop.offline("upload", task_id[:8])
    task = stack.task(task_id)
    assert (task["status"], task["failure"]["cause"]) == ("failed", "killed")
    assert (stack.console(task_id), reported_single_values(stack.api, task_id)) == (["paused"], {"score": 1})


@pytest.mark.slow
def test_a_copy_taken_midway_cannot_make_the_finished_run_seem_uploaded(stack, laptop, tmp_path):
    script = laptop.start("Task.init()\npause()", **OFFLINE)
    task_id = laptop.until_paused(script)
    assert "still running" in laptop.offline("discard", task_id, check=False).stderr
    laptop.offline("upload", shutil.copytree(laptop.runs / task_id, tmp_path / "copy"))
    script.communicate("\n")

    assert "taken while it ran" in laptop.offline("upload", check=False).stderr
    assert laptop.kept() == [task_id]
    laptop.offline("discard", task_id[:8])
    assert laptop.kept() == []


@pytest.mark.usefixtures("in_process")
def test_a_run_goes_only_to_the_server_and_team_that_it_was_recorded_for(stack, laptop, monkeypatch):
    red, blue = (stack.api_for(team).credentials.token for team in ("red", "blue"))
    script = "Task.init().close()\nTask.set_offline(True)\nTask.init()\nraise ValueError('bad batch')"
    laptop.run(script, status=1, CROSSDOCK_TOKEN=red, CROSSDOCK_PATIENCE="30")
    [task_id] = laptop.kept()

    for url, token, refusal in (
        (stack.url, red, f"for {laptop.link.url}"),
        (laptop.link.url, blue, 'team "red"'),
    ):
        monkeypatch.setenv("CROSSDOCK_URL", url)
        monkeypatch.setenv("CROSSDOCK_TOKEN", token)
        with pytest.raises(errors.Conflict, match=refusal):
            Task.import_offline_session(task_id)

    monkeypatch.setenv("CROSSDOCK_TOKEN", stack.api_for("red", "grace").credentials.token)
    Task.import_offline_session(task_id)
    task = stack.task(task_id, stack.api_for("red"))
    assert (task["status"], task["failure"]["last_lines"][-1]) == ("failed", "ValueError: bad batch")


@pytest.mark.slow
def test_a_token_of_no_known_team_needs_force_and_no_token_needs_none(stack, laptop):
    unknown, _ = laptop.run("Task.init()", CROSSDOCK_TOKEN="cdk_expired", **OFFLINE)
    anywhere, _ = laptop.run("Task.init().close()", CROSSDOCK_TOKEN="", CROSSDOCK_URL="", **OFFLINE)

    refused = laptop.offline("upload", "--json", check=False)
    assert (refused.returncode, laptop.kept()) == (1, [unknown])
    assert [each["id"] for each in json.loads(refused.stdout) if not each["error"]] == [anywhere]
    laptop.offline("upload", "--force", unknown)
    assert stack.task(unknown)["status"] == stack.task(anywhere)["status"] == "completed"


@pytest.mark.usefixtures("in_process")
def test_a_damaged_file_keeps_the_task_from_completing_until_it_is_mended(stack, laptop):
    task_id, _ = laptop.run(
        "task = Task.init()\ntask.upload_artifact('note', task.id)\nprint('done')", **OFFLINE
    )
    [file] = [path for path in laptop.runs.glob("*/files/*") if path.read_bytes() == task_id.encode()]

    file.write_text("other bytes")
    with pytest.raises(errors.Invalid, match="is damaged"):
        Task.import_offline_session(task_id)
    assert (stack.task(task_id)["status"], stack.console(task_id)) == ("failed", ["done"])

    file.write_text(task_id)
    Task.import_offline_session(task_id)
    task = stack.task(task_id)
    assert (task["status"], artifact(stack, task, "note"), stack.console(task_id)) == (
        "completed",
        task_id,
        ["done"],
    )


@pytest.mark.parametrize(
    ("call", "env", "error"),
    [
        ("Task.init()", {"CROSSDOCK_TOKEN": "cdk_wrong"}, "the token is unknown"),
        ("Task.init(task_name='x' * 300)", OFFLINE, "cannot be a task's name"),
        ("Task.init()", {"CROSSDOCK_OFFLINE": "maybe"}, "Set it to 1 or 0"),
    ],
)
def test_a_refused_token_or_bad_input_is_an_error_and_records_nothing(laptop, call, env, error):
    assert error in laptop.run(call, status=1, **env)[1]
    assert laptop.kept() == []


def test_a_script_that_must_be_online_does_not_train_offline(laptop):
    laptop.link.up = False
    assert "does not answer" in laptop.run("Task.init()", status=1, CROSSDOCK_OFFLINE="0")[1]
    assert "cannot be sent to a queue" in laptop.run("Task.init().execute_remotely('local')", status=1)[1]


@pytest.mark.slow
def test_a_task_on_a_node_is_never_offline(stack):
    script = "from crossdock import Task; Task.set_offline(True); print(Task.init().id, Task.is_offline())"
    task_id = stack.wait(stack.submit(script), "completed")["id"]
    assert stack.console(task_id)[-1] == f"{task_id} False"


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    ("content", "error"), [(None, "is not a recorded run"), ("{", "is damaged"), ('{"version": 2}', "newer")]
)
def test_a_folder_that_is_no_run_is_refused(tmp_path, content, error):
    if content:
        (tmp_path / "run.json").write_text(content)
    with pytest.raises(errors.Invalid, match=error):
        Task.import_offline_session(tmp_path)
