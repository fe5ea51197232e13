"""Idempotency keys on HTTP calls."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

from crossdock._api import new_id
from crossdock_scheduler import idempotency


@pytest.fixture
def post(stack, sender):
    def call(body, path="/tasks", key=sender.name, token=None):
        headers = sender.headers(token=token) | {"Idempotency-Key": key, "Content-Type": "application/json"}
        answer = urllib3.request("POST", f"{stack.url}/api/v1{path}", body=json.dumps(body), headers=headers)
        return answer.status, answer.json()

    return call


def test_repeats_at_the_same_moment_make_one_task(sender, post):
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(post, [{"name": sender.name}] * 12))
    assert [(201, task_id) for task_id in sender.made()] * 12 == [
        (status, task["id"]) for status, task in answers
    ]


def test_the_same_key_in_two_teams_makes_two_tasks(sender, post):
    _, red = post({"name": sender.name})
    _, blue = post({"name": sender.name}, token=sender.issue("blue")["token"])
    assert (red["team"], blue["team"]) == ("red", "blue")
    assert red["id"] != blue["id"]


def test_a_key_is_for_one_request_whatever_the_order_of_its_fields(sender, post):
    _, first = post({"name": sender.name, "env": {"A": "1", "B": "2"}})
    assert post({"env": {"B": "2", "A": "1"}, "name": sender.name})[1]["id"] == first["id"]
    status, answer = post({"name": sender.name, "env": {"A": "1"}})
    assert status == 409
    assert f"made task {first['id']} from a different request" in answer["error"]["message"]


def test_a_refused_request_does_not_use_up_its_key(sender, post):
    assert 'did you mean "local"' in post(sender.task | {"enqueue": {"queue": "locl"}})[1]["error"]["message"]
    assert post({"name": sender.name, "parameters": {"A": {"b": {"value": "\0"}}}})[0] == 422
    assert post({"name": sender.name})[0] == 201


def test_a_key_outlives_its_task_and_its_source(sender, post):
    source, other = (sender.api.post("/tasks", {"name": "source"})["id"] for _ in range(2))
    _, clone = post({}, f"/tasks/{source}/clone")
    assert clone["parent"] == source
    assert post({}, f"/tasks/{other}/clone")[0] == 409
    sender.api.delete("/tasks/{task_id}", task_id=source)
    assert post({}, f"/tasks/{source}/clone")[1]["id"] == clone["id"]
    sender.api.delete("/tasks/{task_id}", task_id=clone["id"])
    assert "has been deleted" in post({}, f"/tasks/{source}/clone")[1]["error"]["message"]


def test_a_bad_key_or_a_key_with_an_id_is_refused(sender, post):
    for key in ("", "two words", "k" * 256):
        status, answer = post({"name": sender.name}, key=key)
        assert (status, "Idempotency-Key" in answer["error"]["message"]) == (422, True)
    assert "both" in post({"name": sender.name, "id": new_id()})[1]["error"]["message"]
    assert sender.made() == []


async def test_a_key_is_shared_by_http_and_nats(sender, post):
    assert post(sender.task)[1]["id"] == (await sender.send())["id"]


def test_digests_are_those_that_installations_have_stored():
    request = idempotency.keyed("red", "nightly", None, {"name": "é", "nodes": 2})
    assert request.key_digest.hex().startswith("2a3b62b53ddb9f16")
    assert request.request_digest.hex().startswith("5749e7e9da53cb5a")
