"""What must hold on the way from "completed" to "queued", and while the bridge is killed."""

import pytest
import urllib3

from tests.clearml import raw
from tests.clearml.people import Person, said
from tests.harness.receivers import feed
from tests.harness.stack import running_stack
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.slow

BRIDGE = "clearml-bridge"


@pytest.fixture(scope="module")
def split(_cut_off, bridged_setup, tmp_path_factory):
    env = {"CROSSDOCK_WEBHOOK_NETWORKS": "127.0.0.1/32"}
    with running_stack(tmp_path_factory.mktemp("split"), bridged_setup, split=True, env=env) as stack:
        yield stack


@pytest.fixture
def ada(split, tmp_path):
    """With the client's own default: a forked process that sends its reports."""
    person = Person(split, tmp_path, role="admin")
    person.env.pop("CLEARML_CONFIG_FILE", None)
    return person


def test_passing_through_completed_fires_no_webhook_and_advances_no_pipeline(split, ada, start_receiver):
    receiver, gate = start_receiver(), ada.folder / "gate"
    ada.api.post("/webhooks", {"url": receiver.url, "types": ["task.completed", "task.aborted"]})
    with ada.start(f"""
        import os, sys, time
        from clearml import Task
        task = Task.init("Held", "sends itself")
        say(task.id)
        if task.running_locally():
            sys.stdin.readline()
        task.execute_remotely("local")
        print("on the node")
        while not os.path.exists("{gate}"):
            time.sleep(0.1)
    """) as script:
        task_id = next(found[0] for line in script.stdout if (found := said(line)))
        # As a ClearML pipeline waits for a step, but with no pause between two looks.
        with ada.start(
            f"""
            from clearml.automation.job import RunningJob
            job = RunningJob("{task_id}")
            say("watching")
            while job.status(force=True) in ("created", "queued", "in_progress"):
                pass
            say([job.status(), __import__("os").path.exists("{gate}")])
            """,
            name="watches.py",
        ) as watcher:
            next(line for line in watcher.stdout if said(line))
            script.communicate("go\n", timeout=100)
            wait_until(lambda: "on the node" in split.console(task_id, ada.api), 120)
            # An end that is held later than the first has been passed on, so the first would have been too.
            later = raw.started(ada)
            raw.call(ada, "tasks.completed", task=later)
            assert [each.event["data"]["id"] for each in receiver.wait(1)] == [later]
            gate.touch()
            assert said(watcher.communicate(timeout=60)[0]) == [["completed", True]]

    assert [each.event["data"]["id"] for each in receiver.wait(2)] == [later, task_id]
    assert [each["outcome"] for each in split.task(task_id, ada.api)["attempts"]] == [
        "handed_over",
        "completed",
    ]
    ends = feed(ada.api, 1, type=["task.completed", "task.aborted", "task.failed"], project="Held")
    assert len(ends) == 1


def test_no_scalar_is_lost_when_the_bridge_is_killed_during_a_run(split, ada):
    with ada.start("""
        import select, sys, time
        from clearml import Task
        task = Task.init("Held", "counts")
        say(task.id)
        step = 0
        while not select.select([sys.stdin], [], [], 0.002)[0]:
            task.get_logger().report_scalar("count", "up", step, step)
            if step % 100 == 0:
                print("reached", step)
            step += 1
        say(step)
    """) as script:
        task_id = next(found[0] for line in script.stdout if (found := said(line)))

        def points():
            return sum(each["points"] for each in ada.api.get(f"/tasks/{task_id}/metrics")["series"])

        for _ in range(3):
            before = points()
            wait_until(lambda: points() > before)  # noqa: B023
            split.kill(BRIDGE)
        [count] = said(script.communicate("stop\n", timeout=150)[0])

    split.wait(task_id, "completed", api=ada.api)
    [curve] = ada.api.pages(f"/tasks/{task_id}/scalars")
    assert curve["steps"] == curve["values"] == list(range(count))
    reached = [line for line in split.console(task_id, ada.api) if line.startswith("reached")]
    assert reached == [f"reached {step}" for step in range(0, count, 100)]


def test_a_held_end_outlives_the_bridge_and_meanwhile_the_gateway_answers_503(split, ada):
    task_id = raw.started(ada)
    raw.call(ada, "tasks.completed", task=task_id)
    split.kill(BRIDGE)

    assert urllib3.request("GET", f"{split.url}/clearml/api/auth.login", retries=False).status == 503
    assert split.task(task_id, ada.api)["status"] == "running"
    split.wait(task_id, "completed", api=ada.api)
