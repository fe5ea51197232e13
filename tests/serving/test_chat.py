"""A chat through the gateway."""

import http.client
import json
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from crossdock._api import Api
from crossdock._credentials import Credentials
from crossdock.errors import CrossdockError
from crossdock_chassis.dependencies import Caller
from crossdock_chassis.keys import Keys
from crossdock_gateway.chat import bearer_for_router
from tests.harness.serving import acting_on, ask, engine_state, openai_client, small_endpoint
from tests.harness.waiting import wait_until


@pytest.fixture(scope="module")
def endpoint(stack):
    with acting_on(stack), small_endpoint(name="chatty", engine={"key_variable": "ENGINE_KEY"}) as made:
        yield made.wait(60)


@pytest.fixture(scope="module")
def engine(stack, endpoint):
    with openai_client(endpoint, stack.env["CROSSDOCK_TOKEN"]) as client:
        address = ask(client).system_fingerprint
    return lambda action="state": engine_state(address, action)


def send(api, prompt, name="chatty", **fields):
    connection = http.client.HTTPConnection(urlsplit(api.credentials.url).netloc, timeout=60)
    body = json.dumps({"messages": [{"role": "user", "content": prompt}], **fields})
    headers = {"Authorization": f"Bearer {api.credentials.token}", "Content-Type": "application/json"}
    connection.request("POST", f"/api/v1/endpoints/{name}/chat", body, headers)
    return closing(connection)


def answer_to(*request, **fields):
    with send(*request, **fields) as connection:
        response = connection.getresponse()
        return response.status, response.read().decode()


def words_in(stream):
    events = [json.loads(line[6:]) for line in stream.splitlines() if line.startswith("data: {")]
    return [choice["delta"]["content"] for event in events for choice in event["choices"]]


def test_a_viewer_chats_is_counted_and_stays_unknown_to_the_engine(stack, engine):
    status, stream = answer_to(stack.api_for("default", "vera", "viewer"), "Hello", temperature=0.5)
    assert (status, words_in(stream)) == (200, ["Brindlemark", "it", "is"])
    assert '"completion_tokens": 3' in stream
    seen = engine()["requests"][-1]
    assert json.loads(seen["body"])["temperature"] == 0.5
    assert "eyJ" not in json.dumps(seen)  # How every signed identity begins.
    query = {"by": "key", "endpoint": "chatty", "user": "vera"}
    [row] = wait_until(lambda: stack.api.get("/traffic", query=query)["rows"])
    assert (row["caller"], row["requests"], row["output_tokens"]) == ("user", 1, 3)


def test_the_identity_that_the_router_is_given_opens_nothing_else(stack, endpoint):
    admin = Caller(kind="user", name="admin", team="default", role="admin", operator=True, bearer="")
    bearer = bearer_for_router(admin, Keys(stack.home / "keys", "gateway"))
    with openai_client(endpoint, bearer) as client:
        assert ask(client).choices
    with pytest.raises(CrossdockError, match="only for inference-router"):
        Api(Credentials(stack.url, bearer)).post("/tokens", {})


def test_another_team_finds_no_such_endpoint(stack, endpoint):
    assert answer_to(stack.api_for("red"), "Hello", endpoint.id)[0] == 404


@pytest.mark.parametrize(
    ("prompt", "fields", "status", "words"),
    [
        ("401", {}, 502, "the engine refused the router's key"),
        ("402", {}, 502, "as asked"),
        ("429", {}, 429, "as asked"),
        ("refuse", {}, 422, "the engine refuses"),
        ("Hello", {"model": "legal"}, 404, 'no adapter "legal"'),
        ("Hello", {"temperature": 9}, 422, "temperature"),
    ],
)
def test_a_refusal_has_the_gateways_status_and_says_why(stack, endpoint, prompt, fields, status, words):
    got, body = answer_to(stack.api, prompt, **fields)
    assert (got, words in json.loads(body)["error"]["message"]) == (status, True), body


@pytest.mark.parametrize("prompt", ["hold", "mute"])
def test_the_engine_is_stopped_when_the_caller_leaves(stack, engine, prompt):
    with send(stack.api, prompt) as connection:
        if prompt == "hold":
            with connection.getresponse() as response:
                assert b"Brindlemark" in response.readline()
                wait_until(lambda: engine()["held"] == 1)
        else:
            wait_until(lambda: engine()["held"] == 1)
    wait_until(lambda: engine()["held"] == 0)


@pytest.mark.slow
def test_a_chat_wakes_an_idle_endpoint(stack):
    with acting_on(stack), small_endpoint(name="dozy", min_replicas=0, idle_after=1):
        wait_until(lambda: stack.api.get("/endpoints/dozy")["status"] == "idle", 90)
        status, stream = answer_to(stack.api, "Hello", "dozy")
    assert (status, words_in(stream)) == (200, ["Brindlemark", "it", "is"])
