"""A run that began with a connection loses nothing with it."""

import asyncio

import asyncpg
import pytest

from crossdock._artifacts import Artifact
from crossdock._tracking.reading import reported_scalars
from tests.harness.waiting import wait_until

SCRIPT = """
task = Task.init()
task.get_logger().report_scalar("loss", "train", 1, 1)
pause()
task.get_logger().report_scalar("loss", "train", 2, 2)
task.upload_artifact("note", task.id * 300_000)
pause()
"""


def go_on(script):
    script.stdin.write("\n")
    script.stdin.flush()
    assert script.stdout.readline() == "paused\n"


def start(stack, laptop, **env):
    script = laptop.start(SCRIPT, **env)
    task_id = laptop.until_paused(script)
    wait_until(lambda: stack.console(task_id) == ["paused"] and stack.task(task_id)["command"])
    return script, task_id


def give_up_as_lost(stack, task_id):
    """What the scheduler does after 15 minutes of silence, brought forward."""

    async def pass_the_deadline():
        connection = await asyncpg.connect(stack.database_url)
        await connection.execute("UPDATE scheduler.attempts SET stop_by = now() WHERE task_id = $1", task_id)
        await connection.close()

    asyncio.run(pass_the_deadline())
    assert stack.wait(task_id, "failed")["failure"]["cause"] == "lost"


def assert_whole(stack, laptop, task_id, status="completed"):
    task = stack.task(task_id)
    assert (task["status"], task["failure"], len(task["attempts"])) == (status, None, 1)
    assert stack.console(task_id).count("paused") == 2
    assert reported_scalars(stack.api, task_id)["loss"]["train"]["y"] == [1, 2]
    assert Artifact(stack.api, "note", task["artifacts"]["note"]).get() == task_id * 300_000
    assert laptop.kept() == []


def test_one_that_ends_while_cut_off_and_given_up_is_put_right_by_an_upload(stack, laptop):
    script, task_id = start(stack, laptop)
    laptop.link.cut_at = "/completion"
    go_on(script)
    said = script.communicate("\n", timeout=60)[1]

    assert (script.returncode, said.endswith(f"crossdock offline upload {task_id[:8]}\n")) == (0, True)
    assert stack.task(task_id)["status"] == "running"
    give_up_as_lost(stack, task_id)

    laptop.link.up = True
    laptop.offline("upload")
    assert_whole(stack, laptop, task_id)


def test_while_an_artifact_cannot_be_stored_the_task_does_not_complete(stack, laptop):
    script, task_id = start(stack, laptop)
    laptop.link.refuse = "/files/"
    go_on(script)
    script.communicate("\n")

    task = stack.task(task_id)
    assert (task["status"], task["artifacts"]) == ("failed", {})
    assert "offline upload" in task["failure"]["remedy"]

    laptop.link.refuse = None
    laptop.offline("upload")
    assert_whole(stack, laptop, task_id)


@pytest.mark.slow
def test_one_that_slept_until_it_was_given_up_goes_on_and_sends_the_rest_at_its_end(stack, laptop):
    script, task_id = start(stack, laptop, CROSSDOCK_PATIENCE="3")
    laptop.link.up = False
    go_on(script)
    give_up_as_lost(stack, task_id)

    laptop.link.up = True
    wait_until(lambda: stack.task(task_id)["status"] == "running")
    script.communicate("\n")
    assert script.returncode == 0
    assert_whole(stack, laptop, task_id)


@pytest.mark.slow
def test_output_that_was_not_shipped_at_the_end_is_sent_later(stack, laptop):
    script, task_id = start(stack, laptop, CROSSDOCK_PATIENCE="3")
    laptop.link.refuse = "/batches"
    go_on(script)
    assert "crossdock offline upload" in script.communicate("\n")[1]
    assert stack.task(task_id)["status"] == "failed"

    laptop.link.refuse = None
    laptop.offline("upload")
    assert_whole(stack, laptop, task_id)


def test_only_an_attempt_that_was_lost_is_taken_up_again(stack):
    def end_and_repeat(cause, between=None):
        task, attempt_id, api = stack.local_run()
        end = {"outcome": "failed", "failure": {"cause": cause, "message": "so it went"}}
        api.post("/attempts/{attempt_id}/end", end, attempt_id=attempt_id)
        if between:
            stack.api.post(f"/tasks/{task['id']}/{between}")
        again = {"id": attempt_id, "node": "laptop"}
        return stack.api.post("/tasks/{task_id}/local-runs", again, task_id=task["id"])["task"]["status"]

    assert end_and_repeat("lost") == "running"
    assert end_and_repeat("exit_code") == "failed"
    assert end_and_repeat("lost", "reset") == "draft"
