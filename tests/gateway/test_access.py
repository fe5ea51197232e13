"""Tokens, roles and secrets."""

import json
import re

import asyncpg
import pytest

from crossdock._api import Api, new_id
from crossdock._credentials import Credentials
from crossdock._transport import Transport
from crossdock.errors import Forbidden, Invalid, NotFound, NotLoggedIn
from crossdock_chassis.keys import Keys
from crossdock_proto import routes
from crossdock_proto.identity import Identity
from tests.harness.serving import acting_on, small_endpoint, small_model
from tests.harness.waiting import wait_until

PUBLIC = {("get", "/api/v1/info"), ("get", "/api/v1/runner")} | {
    ("post", f"/api/v1/{name}") for name in ("sign-in", "sso/starts", "sso/returns", "logins")
}


def as_token(stack, token):
    return Api(Credentials(stack.url, token))


def status_of(method, url, token=None):
    body = None if method == "get" else b'{"stage": "model"}' if "/replicas/" in url else b"{}"
    if url.endswith("/chat"):
        body = b'{"messages": [{"role": "user", "content": "Hello"}]}'
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    return Transport().request(method.upper(), url, headers=headers, body=body).status


@pytest.fixture(scope="module")
def operations(stack):
    document = json.loads(Transport().request("GET", f"{stack.url}/api/v1/openapi.json").data)
    found = [
        (method, path)
        for path, item in document["paths"].items()
        for method in item
        if (method, path) not in PUBLIC
    ]
    assert len(found) > 60
    return found


def test_every_route_refuses_a_request_with_no_token_at_the_gateway_and_at_its_owner(stack, operations):
    for method, template in operations:
        path = re.sub(r"\{\w+\}", "1" * 32, template)
        for base in (stack.url, stack.service_url(routes.owner(path))):
            statuses = [status_of(method, base + path, token) for token in (None, "cdk_wrong", "a.b.c")]
            assert statuses == [401] * 3, (method, base, template)


def test_another_teams_token_sees_no_task_log_model_or_endpoint(stack, operations):
    task = stack.wait(stack.submit("print('private')"), "completed")
    outsider = stack.api_for("blue", "eve", "admin")
    with acting_on(stack), small_endpoint(model_id := small_model(), replicas=0) as endpoint:
        ids = {
            "task_id": task["id"],
            "attempt_id": task["attempts"][0]["id"],
            "model_id": model_id,
            "endpoint_id": endpoint.id,
        }
        ids["digest"] = stack.api.get("/models/{model_id}", model_id=model_id)["files"][0]["digest"]
        tried = 0
        for method, template in operations:
            names = set(re.findall(r"\{(\w+)\}", template))
            if (
                names & ids.keys()
                and names <= {*ids, "number"}
                and (method, "digest") not in {("put", name) for name in names}
            ):
                url = stack.url + template.format(number=1, **ids)
                assert status_of(method, url, outsider.credentials.token) in (403, 404), (method, template)
                tried += 1
        assert tried > 20
        for path, hidden in (("/tasks", task["id"]), ("/models", model_id), ("/endpoints", endpoint.id)):
            assert hidden in [item["id"] for item in stack.api.pages(path)]
            assert hidden not in [item["id"] for item in outsider.pages(path)]
        assert status_of("get", f"{endpoint.url}/models", outsider.credentials.token) == 404
        assert status_of("get", f"{endpoint.url}/models") == 401


def test_a_viewer_reads_and_changes_nothing(stack, operations):
    task_id = stack.api_for("red").post("/tasks", {"name": "seen"})["id"]
    viewer = stack.api_for("red", "vic", "viewer")
    assert stack.task(task_id, viewer)["name"] == "seen"

    allowed = {
        template
        for method, template in operations
        if method != "get"
        and status_of(method, stack.url + re.sub(r"\{\w+\}", task_id, template), viewer.credentials.token)
        != 403
    }
    # Its own tokens and sign-ins, calls of endpoints, and requests that only read though they are sent as a POST.
    assert allowed <= {
        "/api/v1/endpoints/{endpoint_id}/chat",
        "/api/v1/sign-in-links",
        "/api/v1/tokens",
        "/api/v1/tokens/{token_id}/revoke",
        "/api/v1/files/locations",
        "/api/v1/files/bundles/reads",
        "/api/v1/files/{digest}/checks",
    }


def test_a_token_works_until_it_is_revoked_or_expires(stack):
    issued = json.loads(stack.cli("token", "create", "--team", "red", "--user", "rita", "--json").stdout)
    brief = stack.api.post("/tokens", {"expires_in": "0.5s"})
    assert as_token(stack, issued["token"]).get("/whoami") | {"task_id": None} == dict(
        Identity(kind="user", name="rita", team="red", role="member")
    )

    stack.cli("token", "revoke", issued["id"][:8], "--team", "red")
    with pytest.raises(NotLoggedIn, match="revoked"):
        as_token(stack, issued["token"]).get("/whoami")
    wait_until(lambda: status_of("get", f"{stack.url}/api/v1/whoami", brief["token"]) == 401)


def test_a_repeated_request_gets_the_same_token_and_nobody_else_does(stack):
    wanted = {"id": new_id()}
    ada = stack.api_for("red")
    assert ada.post("/tokens", wanted) == ada.post("/tokens", wanted)
    with pytest.raises(Exception, match="cannot be shown again"):
        stack.api_for("red", "bob").post("/tokens", wanted)


@pytest.mark.parametrize(
    ("role", "wanted"),
    [
        ("member", {"user": "other"}),
        ("member", {"role": "admin"}),
        ("admin", {"team": "blue"}),
        ("admin", {"operator": True}),
        ("admin", {"cluster": "local"}),
    ],
)
def test_nobody_mints_more_than_they_have(stack, role, wanted):
    with pytest.raises(Forbidden):
        stack.api_for("red", f"a-{role}", role).post("/tokens", wanted)


def test_a_token_for_a_team_that_does_not_exist_is_refused(stack):
    with pytest.raises(Invalid, match='team "redd" does not exist; did you mean "red"'):
        stack.api_for("redd")


def test_a_members_tokens_follow_their_role_and_end_with_their_membership(stack):
    admin, member = stack.api_for("red", "boss", "admin"), stack.api_for("red", "mia")
    admin.put("/members/{user}", {"role": "viewer"}, user="mia")
    assert member.get("/whoami")["role"] == "viewer"

    admin.delete("/members/{user}", user="mia")
    admin.put("/members/{user}", {"role": "member"}, user="mia")
    with pytest.raises(NotLoggedIn):
        member.get("/whoami")


def test_a_service_cannot_sign_for_a_user_and_a_user_cannot_use_internal_routes(stack):
    user = Identity(kind="user", name="admin", team="default", role="admin")
    forged, genuine = (
        Keys(stack.home / "keys", signer).sign(user) for signer in ("metrics-ingest", "gateway")
    )

    assert [status_of("get", f"{stack.url}/api/v1/tasks", token) for token in (forged, genuine)] == [401, 200]
    assert status_of("get", f"{stack.url}/internal/v1/listings/tokens", genuine) == 403
    assert status_of("get", f"{stack.url}/api/v1/launchers/work?kind=host", stack.token) == 403


async def test_the_database_holds_no_token_and_no_secret_in_the_clear(stack):
    value = new_id()
    stack.api.put("/secrets/{name}", {"value": value}, name="AT_REST")
    connection = await asyncpg.connect(stack.database_url)
    tables = await connection.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'gateway'")
    stored = repr(
        [[tuple(row) for row in await connection.fetch(f"TABLE gateway.{name}")] for (name,) in tables]
    )
    await connection.close()

    assert "AT_REST" in stored
    assert value not in stored + stack.cli("secret", "list", "--json").stdout
    assert stack.token not in stored


def test_an_attempt_gets_only_the_secrets_that_its_task_names(stack):
    red = stack.api_for("red")
    red.put("/secrets/{name}", {"value": "red's"}, name="UNNAMED")
    _, attempt_id, runner = stack.local_run(red)

    assert runner.get("/attempts/{attempt_id}/secrets", attempt_id=attempt_id) == {"values": {}}
    with pytest.raises(NotFound):
        stack.api_for("blue").delete("/secrets/{name}", name="UNNAMED")
