"""Calls as the client makes them, for what its own methods cannot send or do not show."""

import json

import urllib3


def send(stack, token, name, body=None, **headers):
    """The answer's HTTP status and its envelope. `body` is JSON, or bytes."""
    answer = urllib3.request(
        "GET",
        f"{stack.url}/clearml/api/v2.23/{name}",
        body=body if isinstance(body, bytes) else json.dumps(body or {}),
        headers=({"Authorization": f"Bearer {token}"} if token else {}) | headers,
        retries=False,
        timeout=60,
    )
    return answer.status, answer.json()


def call(person, name, /, **body):
    status, answer = send(person.stack, person.token, name, body)
    assert status == 200, answer["meta"]
    return answer["data"]


def refused(person, name, /, **body):
    """The status, subcode and message."""
    status, answer = send(person.stack, person.token, name, body)
    assert status == answer["meta"]["result_code"] != 200
    return status, answer["meta"]["result_subcode"], answer["meta"]["result_msg"]


def report(person, *events):
    lines = "\n".join(json.dumps({"timestamp": 1000} | event) for event in events).encode()
    return send(
        person.stack, person.token, "events.add_batch", lines, **{"Content-Type": "application/json-lines"}
    )


def shown(person, task_id):
    return call(person, "tasks.get_by_id", task=task_id)["task"]


def started(person, **fields):
    task_id = call(person, "tasks.create", **{"name": "raw", "type": "training"} | fields)["id"]
    call(person, "tasks.started", task=task_id)
    return task_id
