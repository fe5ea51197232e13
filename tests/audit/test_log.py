"""The audit log of a real installation."""

import asyncio
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import asyncpg
import nats
import pytest
import urllib3

from crossdock._api import Api, new_id
from crossdock._credentials import Credentials
from crossdock.errors import CrossdockError, Forbidden
from crossdock_gateway.audit.recording import MOST_REFUSED_SIGN_INS
from tests.gateway.browsers import Browser, request
from tests.harness.replicas import another_gateway
from tests.harness.stack import SHARED_SETUP
from tests.harness.waiting import wait_until


def entries(api, **query):
    """Oldest first, once each has its outcome, which follows the answer."""
    wait_until(lambda: all(entry["status"] for entry in api.pages("/audit", query)))
    return list(api.pages("/audit", query))[::-1]


def pick(found, *names):
    return [tuple(entry[name] for name in names) for entry in found]


def sql(stack, statement):
    async def run():
        connection = await asyncpg.connect(stack.database_url)
        await connection.execute(statement)
        await connection.close()

    asyncio.run(run())


def test_a_tasks_story_names_who_did_what_from_where_and_holds_nothing_that_they_sent(stack):
    issued = stack.api.post("/tokens", {"team": "red", "user": (user := f"u{new_id()[:8]}")})
    ada, viewer = Api(Credentials(stack.url, issued["token"])), stack.api_for("red", "watcher", "viewer")
    task_id = ada.post("/tasks", {"name": "private", "command": ["private"]})["id"]
    clone_id = ada.post(f"/tasks/{task_id[:8]}/clone", {})["id"]
    with pytest.raises(Forbidden):
        viewer.delete(f"/tasks/{task_id}")
    Browser(stack, ada).ask("DELETE", f"/tasks/{task_id[:8]}", headers={"X-Forwarded-For": "192.0.2.1"})
    ada.put("/secrets/AUDITED", {"value": "private"})
    ada.delete("/secrets/AUDITED")

    admin = stack.api_for("red", "auditor", "admin")
    story = entries(admin, record=task_id)
    assert pick(story, "action", "user", "via", "outcome", "status") == [
        ("task.create", user, "token", "done", 201),
        ("task.clone", user, "token", "done", 201),
        ("task.delete", "watcher", "token", "refused", 403),
        ("task.delete", user, "browser", "done", 204),
    ]
    assert (story[1]["record"], story[1]["details"]["made"]) == (task_id[:8], clone_id)
    own = entries(admin, user=user)
    assert set(pick(own, "team", "token_id", "address")) == {("red", issued["id"], "127.0.0.1")}
    assert pick(own, "action", "record")[-2:] == [("secret.set", "AUDITED"), ("secret.delete", "AUDITED")]
    assert "private" not in json.dumps(own)
    [made] = entries(admin, action="token", record=issued["id"])
    assert (made["user"], made["operator"], made["details"]) == ("admin", True, {"user": user})


def test_a_team_reads_only_its_own_and_only_its_admins_do(stack):
    task, _, attempt = stack.local_run(stack.api_for("red", "auditor", "admin"))
    blue = stack.api_for("blue", "auditor", "admin")
    assert entries(stack.api, record=task["id"])
    assert entries(blue, record=task["id"]) == []
    for api, query in ((blue, {"team": "red"}), (stack.api_for("red"), {}), (attempt, {})):
        with pytest.raises(Forbidden):
            api.get("/audit", query=query)
    attempt.post("/attempts/{attempt_id}/end", {"outcome": "completed"}, attempt_id=task["attempts"][0]["id"])


def test_an_attempts_changes_are_recorded_and_its_reports_are_not(stack):
    task, attempt_id, attempt = stack.local_run(stack.api_for("red", user := f"u{new_id()[:8]}"))
    attempt.patch(f"/tasks/{task['id']}", {"patch": {"comment": "edited"}})
    attempt.post(f"/attempts/{attempt_id}/progress", {})
    attempt.post(f"/attempts/{attempt_id}/end", {"outcome": "completed"})
    assert pick(entries(stack.api, user=user)[2:], "action", "task_id", "attempt_id", "token_id") == [
        ("task.edit", task["id"], attempt_id, None)
    ]


async def test_a_request_over_nats_is_recorded_as_one(stack):
    headers = {
        "Authorization": f"Bearer {stack.api_for('red').credentials.token}",
        "Idempotency-Key": new_id(),
    }
    task = {"id": new_id(), "name": "sent", "command": ["true"], "enqueue": {"queue": "nowhere"}}
    async with await nats.connect(stack.public_nats_url) as bus:
        await bus.request("crossdock.v1.request.task.enqueue", json.dumps(task).encode(), 20, headers=headers)
    [entry] = stack.api.get("/audit", query={"via": "nats", "limit": 1})["items"]
    assert pick([entry], "action", "user", "address", "outcome") == [("task.create", "ada", None, "refused")]


@pytest.fixture(scope="module")
def own(start_stack):
    return start_stack(env={"CROSSDOCK_TRUSTED_PROXIES": "10.0.0.0/8, 127.0.0.1"})


@pytest.mark.slow
def test_the_command_shows_each_revision_of_the_set_up_and_tells_a_dry_run(own):
    changed = json.dumps(SHARED_SETUP | {"usage_half_life": "2d"})
    own.api.put("/setup", {"text": changed, "dry_run": True})
    own.api.put("/setup", {"text": changed}, headers={"X-Forwarded-For": "192.0.2.1"})
    found = entries(own.api, action="setup")
    assert [entry["details"] for entry in found] == [
        {"revision": "1"},
        {"dry_run": "true"},
        {"revision": "2"},
    ]
    assert json.loads(own.cli("audit", "--action", "setup", "--since", "1h", "--json").stdout) == found[::-1]
    shown = own.cli("audit", "--action", "setup.set", "--limit", "1", env={"COLUMNS": "160"})
    assert shown.stdout.splitlines()[1].split()[2:] == [
        "default",
        "admin",
        "192.0.2.1",
        "setup.set",
        "revision=2",
        "done",
    ]
    assert "--limit 0" in shown.stderr
    assert "no such entries" in own.cli("audit", "--until", "2020-01-01").stderr


@pytest.mark.slow
def test_a_change_that_cannot_be_recorded_is_not_made(own):
    sql(own, "ALTER TABLE gateway.audit ADD CHECK (record <> 'UNRECORDABLE')")
    with pytest.raises(CrossdockError):
        own.api.put("/secrets/UNRECORDABLE", {"value": "x"})
    assert list(own.api.pages("/secrets")) == []


@pytest.mark.slow
def test_a_gateway_that_dies_after_the_change_leaves_its_entry(own, tmp_path):
    task_id = own.api.post("/tasks", {"name": "doomed"})["id"]

    class PassesOnThenKills(BaseHTTPRequestHandler):
        def do_DELETE(self):
            request("DELETE", own.service_url("scheduler") + self.path, headers=dict(self.headers))
            gateway.kill()
            gateway.wait()

    with ThreadingHTTPServer(("127.0.0.1", 0), PassesOnThenKills) as between:
        threading.Thread(target=between.handle_request, daemon=True).start()
        settings = {"CROSSDOCK_SCHEDULER_URL": f"http://127.0.0.1:{between.server_port}"}
        with (
            another_gateway(own, tmp_path / "log", settings) as (url, gateway),
            suppress(urllib3.exceptions.HTTPError),
        ):
            request(
                "DELETE", f"{url}/api/v1/tasks/{task_id}", headers={"Authorization": f"Bearer {own.token}"}
            )
    assert list(own.api.pages("/tasks", {"name": "doomed"})) == []
    found = own.api.pages("/audit", {"record": task_id, "action": "task.delete"})
    assert pick(found, "user", "outcome", "status") == [("admin", "unknown", None)]


@pytest.mark.slow
def test_strangers_cannot_fill_the_log(own):
    for _ in range(tries := 4 * MOST_REFUSED_SIGN_INS):
        assert request("POST", f"{own.url}/api/v1/sign-in", {"token": "cdk_guess"}).status == 401
    assert request("POST", f"{own.url}/api/v1/projects", {"name": "x"}).status == 401
    found = entries(own.api, outcome="refused")
    assert MOST_REFUSED_SIGN_INS <= len(found) < tries
    assert set(pick(found, "action", "user", "team")) == {("sign-in.create", None, None)}


@pytest.mark.slow
def test_entries_are_dropped_after_400_days(own):
    for name, age in (("KEPT", 399), ("DROPPED", 401)):
        with suppress(CrossdockError):
            own.api.delete(f"/secrets/{name}")
        sql(own, f"UPDATE gateway.audit SET at = now() - interval '{age} days' WHERE record = '{name}'")
    assert entries(own.api, record="DROPPED")
    own.stop()
    own.start()
    wait_until(lambda: not entries(own.api, record="DROPPED"))
    assert entries(own.api, record="KEPT")
