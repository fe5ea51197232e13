"""A task's token follows its owner's place in the team."""

import pytest

from crossdock._api import Api, new_id
from crossdock._credentials import Credentials
from crossdock.errors import Forbidden, NotLoggedIn
from tests.harness.waiting import wait_until

WEEK_LONG = """
import os, pathlib, sys, time
from crossdock import OutputModel, Task
folder = pathlib.Path(sys.argv[1])
task = Task.init()
(folder / "token").write_text(os.environ["CROSSDOCK_TOKEN"])
while not (folder / "go").exists():
    time.sleep(0.05)
task.get_logger().report_single_value("loss", 1)
task.upload_artifact("notes", {"a": 1})
pathlib.Path("weights.bin").write_text("weights")
OutputModel(name="late", tags=["kept"]).update_weights("weights.bin")
"""


def refusal(call, *arguments):
    try:
        call(*arguments)
    except (Forbidden, NotLoggedIn) as error:
        return error.message
    return None


@pytest.fixture
def owner(stack):
    name = f"user-{new_id()[:8]}"
    return name, stack.api_for("red", name)


def test_the_task_of_a_removed_member_stores_its_results_but_starts_nothing(stack, owner, tmp_path):
    (name, api), team = owner, stack.api_for("red")
    task_id = stack.submit(["python", "-c", WEEK_LONG, str(tmp_path)], api=api)
    draft = api.post("/tasks", {"name": "draft", "command": ["true"]})["id"]
    token = wait_until(lambda: (tmp_path / "token").exists() and (tmp_path / "token").read_text())
    copy = Api(Credentials(stack.url, token))
    assert not refusal(copy.post, "/tasks", {"name": "child"})

    stack.api.request("DELETE", f"/members/{name}", query={"team": "red"})

    said = wait_until(lambda: refusal(copy.post, "/tasks", {"name": "child"}))
    assert f'{name}, is no longer in team "red"' in said
    for path in ("clone", "enqueue", "local-runs", "reset"):
        for each in (draft, task_id):
            assert refusal(copy.post, f"/tasks/{each}/{path}", {}) == said
    for path in ("/pipelines", "/sweeps", "/endpoints", "/workbenches"):
        assert refusal(copy.post, path, {}) == said
    assert refusal(copy.patch, f"/tasks/{draft}", {"patch": {"command": ["false"]}}) == said
    assert refusal(copy.put, "/secrets/TOKEN", {"value": "mine"}) == said
    assert not refusal(copy.get, "/models")
    (tmp_path / "go").touch()
    assert list(stack.wait(task_id, "completed", api=team)["artifacts"]) == ["notes"]
    assert [model["tags"] for model in team.pages("/models", {"task_id": task_id})] == [["kept"]]


def test_the_local_run_of_a_removed_member_cannot_be_kept_alive(stack, owner):
    name, api = owner
    _, attempt_id, run = stack.local_run(api)
    assert not refusal(run.get, heartbeat := f"/attempts/{attempt_id}/wanted?wait=0")
    stack.api.request("DELETE", f"/members/{name}", query={"team": "red"})
    said = wait_until(lambda: refusal(run.get, "/models"))
    assert refusal(run.get, heartbeat) == said


def test_the_task_of_one_who_is_now_a_viewer_reads_but_starts_nothing(stack, owner):
    name, api = owner
    *_, run = stack.local_run(api)
    stack.api.put(f"/members/{name}", {"role": "viewer"}, query={"team": "red"})
    assert "is now a viewer" in wait_until(lambda: refusal(run.post, "/tasks", {"name": "child"}))
    assert not refusal(run.get, "/tasks")
    stack.api.put(f"/members/{name}", {"role": "member"}, query={"team": "red"})
    wait_until(lambda: not refusal(run.post, "/tasks", {"name": "child"}))
