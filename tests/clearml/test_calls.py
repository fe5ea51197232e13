"""What the client relies on without showing it, and what it would never send."""

import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from crossdock._api import Api
from crossdock._credentials import Credentials
from crossdock_clearml_bridge import app, routes
from tests.clearml import raw
from tests.clearml.people import Person


@pytest.mark.parametrize(
    ("name", "body", "status", "words"),
    [
        ("no.such_call", {}, 400, "does not support ClearML's call no.such_call"),
        ("tasks.get_by_id", b"{", 400, "Invalid JSON"),
        ("tasks.get_by_id", {}, 400, "task: Field required"),
        ("tasks.get_by_id", {"task": "../setup"}, 400, "no task with the id"),
        ("tasks.create", {"name": "a\0b"}, 400, "NUL"),
        ("tasks.get_all", {"staus": ["failed"]}, 400, 'did you mean "status"'),
        ("tasks.get_all", {"created": [">soon"], "only_fields": ["id"]}, 400, "is not a time"),
        ("tasks.get_all", {"name": "(?<=a)b"}, 400, "Look-around"),
        ("tasks.get_all", {"name": "(a{1000}){1000}"}, 400, "cannot be used"),
        ("tasks.get_all", {"name": ".{1000}"}, 400, "too costly"),
        ("tasks.enqueue", {"task": "0" * 32, "queue_name": "locl"}, 400, 'did you mean "local"'),
        ("tasks.edit", b" " * (routes.LARGEST_CALL + 1), 413, "larger than 16 MiB"),
    ],
    ids=lambda value: str(value)[:30] if not isinstance(value, bytes) else "bytes",
)
def test_a_refusal_is_in_the_envelope_with_a_status_that_is_not_retried(
    stack, ada, name, body, status, words
):
    raw.started(ada)
    answered, answer = raw.send(stack, ada.token, name, body)
    assert (answered, answer["meta"]["result_code"]) == (status, status)
    assert words in answer["meta"]["result_msg"]


def test_no_call_succeeds_without_a_good_token_and_only_a_login_is_told_401(stack):
    known = routes.joined(app.CALLS)
    body = {
        "task": "0" * 32,
        "tasks": ["0" * 32],
        "ids": ["0" * 32],
        "project": "0" * 32,
        "queue": "q",
        "name": "n",
    }
    for token in (None, "cdk_" + "0" * 64):
        statuses = {name: raw.send(stack, token, name, body)[0] for name in known}
        assert statuses.pop("auth.login") == 401
        assert [name for name, status in statuses.items() if status not in (400, 403)] == []
        assert statuses["tasks.get_by_id"] == statuses["events.add_batch"] == 403


def test_another_team_sees_nothing_and_a_viewer_changes_nothing(stack, ada, bob, tmp_path):
    viewer = Person(stack, tmp_path / "viewer", user="vic", role="viewer")
    task_id, changes = raw.started(ada), ("started", "stopped", "failed", "reset", "delete", "clone", "edit")
    assert raw.call(bob, "tasks.get_all", id=[task_id])["tasks"] == []
    assert raw.refused(bob, "tasks.get_by_id", task=task_id)[:2] == (400, 101)
    assert raw.refused(bob, "projects.get_by_id", project=raw.shown(viewer, task_id)["project"])[1] == 401
    assert [raw.report(each, {"type": "log", "task": task_id})[0] for each in (bob, viewer)] == [400, 403]

    raw.call(ada, "tasks.completed", task=task_id)  # Its end is now in the bridge's own table.
    for name in changes:
        assert raw.refused(viewer, f"tasks.{name}", task=task_id, force=True, name="x")[0] == 403
        assert raw.refused(bob, f"tasks.{name}", task=task_id, force=True, name="x")[:2] == (400, 101)
    assert raw.shown(ada, task_id)["status"] == "completed"


def test_a_regular_expression_that_would_backtrack_for_ever_is_answered(ada):
    raw.started(ada, name="a" * 255 + "!")
    assert raw.call(ada, "tasks.get_all", name="^(a+)+$")["tasks"] == []


@pytest.mark.slow
def test_costly_regular_expressions_are_refused_and_meanwhile_a_script_runs(ada):
    noise = "".join(random.Random(0).choices("ab", k=65_536))
    project = raw.call(ada, "projects.create", name="Noisy")["id"]
    for _ in range(20):
        raw.call(ada, "tasks.create", name="noisy", project=project, comment=noise)
    # It has too many states for RE2's automaton, which leaves the slowest of its matchers.
    costly = {"project": [project], "_any_": {"fields": ["comment"] * 20, "pattern": "a[ab]{900}c"}}
    with ThreadPoolExecutor(8) as pool:
        asked = [pool.submit(raw.refused, ada, "tasks.get_all", **costly) for _ in range(8)]
        task_id = raw.started(
            ada, project=raw.call(ada, "projects.get_all", name="^Noisy$")["projects"][0]["id"]
        )
        assert raw.report(ada, {"type": "log", "task": task_id, "msg": "on time"})[0] == 200
        assert sum(each.done() for each in asked) <= 2
        assert all("too costly" in each.result()[2] for each in asked)


def test_a_batch_that_is_sent_again_is_kept_once_and_a_bad_event_costs_only_itself(stack, ada):
    task_id, long = raw.started(ada), "x" * 40_000
    events = [
        {"type": "log", "task": task_id, "msg": f"10%\r100%\n{long}\nlast\n"},
        {
            "type": "training_stats_scalar",
            "task": task_id,
            "metric": "m",
            "variant": "",
            "iter": 1,
            "value": 2,
        },
        {"type": "training_stats_vector", "task": task_id},
    ]
    for _ in range(2):
        status, answer = raw.report(ada, *events)
        assert (status, answer["meta"]["result_msg"][:34]) == (400, "2 events were kept, and 1 were not")
    assert ada.api.request("GET", f"/tasks/{task_id}/console.txt").data.decode() == f"100%\n{long}\nlast\n"
    curves = raw.call(ada, "events.scalar_metrics_iter_histogram", task=task_id, key="iso_time")
    assert curves == {"m": {"m": {"name": "m", "x": ["1970-01-01T00:00:01.000Z"], "y": [2]}}}


@pytest.mark.parametrize(
    ("calls", "theirs", "outcomes"),
    [
        ("completed stopped! reset!", "created", ["handed_over"]),
        ("completed failed!", "failed", ["failed"]),
        ("completed stopped", "completed", [None]),
        ("completed started! failed", "failed", ["failed"]),
        ("completed reset", "created", ["completed"]),
        ("completed publish", "published", [None]),
        ("completed publish reset!", "created", ["completed"]),
        ("stopped stopped", "stopped", ["aborted"]),
        ("stop", "in_progress", [None]),
        ("failed failed stopped! started!", "in_progress", ["failed", None]),
    ],
)
def test_statuses_follow_one_another_as_the_client_expects(stack, ada, calls, theirs, outcomes):
    """`!` is force. No outcome is an attempt that still runs, as it does while its end is held."""
    task_id = raw.started(ada)
    for name in calls.split():
        raw.call(ada, f"tasks.{name.rstrip('!')}", task=task_id, force=name.endswith("!"))
    assert [attempt["outcome"] for attempt in stack.task(task_id, ada.api)["attempts"]] == outcomes
    assert raw.shown(ada, task_id)["status"] == theirs
    listed = raw.call(ada, "tasks.get_all", status=[theirs], only_fields=["id"], page_size=1)["tasks"]
    assert listed == [{"id": task_id}]


def test_a_run_that_was_given_up_as_lost_goes_on_when_it_is_heard_from(stack, ada):
    script, dataset = raw.started(ada), raw.started(ada, system_tags=["dataset"])
    for task_id in (script, dataset):
        attempt_id = stack.task(task_id, ada.api)["attempts"][0]["id"]
        token = ada.api.post(f"/tasks/{task_id}/local-runs", {"id": attempt_id, "node": "x"})["token"]
        lost = {"outcome": "failed", "failure": {"cause": "lost", "message": "silent"}}
        Api(Credentials(stack.url, token, stack.ca_file)).post(f"/attempts/{attempt_id}/end", lost)
    assert "worker" in raw.shown(ada, script)["status_message"]
    assert [raw.shown(ada, each)["status"] for each in (script, dataset)] == ["failed", "in_progress"]

    raw.call(ada, "tasks.ping", task=script)
    raw.call(ada, "tasks.edit", task=dataset, configuration={"files": {"value": "3"}})
    assert [stack.task(each, ada.api)["status"] for each in (script, dataset)] == ["running", "running"]


def test_an_edit_keeps_what_the_client_cannot_see_of_a_task_made_by_our_own_sdk(stack, ada):
    parameters = {
        "Args": {"mode": {"value": "a", "type": "str", "choices": ["a", "b"]}, "seed": {"value": None}}
    }
    task_id = ada.api.post("/tasks", {"name": "ours", "command": ["true"], "parameters": parameters})["id"]
    before, theirs = stack.task(task_id, ada.api), raw.shown(ada, task_id)
    theirs["hyperparams"]["Args"]["mode"]["value"] = "b"
    raw.call(ada, "tasks.edit", task=task_id, **theirs)

    before["parameters"]["Args"]["mode"] |= {"value": "b", "edited": True}
    after = stack.task(task_id, ada.api)
    assert after == before | {"version": after["version"], "updated_at": after["updated_at"]}


def test_the_docs_list_the_calls_that_are_answered():
    page = (Path(__file__).parents[2] / "docs" / "clearml.md").read_text().partition("## Calls")[2]
    rows = re.findall(r"^\| `(\w+)` \| (.*) \|$", page, re.MULTILINE)
    listed = {f"{service}.{name}" for service, names in rows for name in re.findall(r"`(\w+)`", names)}
    only_refusing = {"queues.create", "queues.update", "queues.delete"}
    assert listed == routes.joined(app.CALLS).keys() - only_refusing
