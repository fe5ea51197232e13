"""What the real client gets, and what is counted, for each operation and each way of naming a model."""

import json

import openai
import pytest

from crossdock_inference_router.access import RateLimited
from crossdock_inference_router.access.allowance import Allowance, Shortage
from crossdock_inference_router.calls import Caller
from tests.harness.serving import ask
from tests.router.rig import words

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # The client says so of `completions`.

STREAM = b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"
WORD = b'data: {"choices": [{"delta": {"content": "Hi"}}]}\n\n'


def tokens(call):
    return call.input_tokens, call.output_tokens, call.estimated


def test_each_operation_is_answered_and_counted(rig, engine):
    client = rig.client
    assert rig.ask().choices[0].message.content == "Brindlemark it is"
    assert client.completions.create(model="chat", prompt="Hi").choices[0].text == "Brindlemark it is"
    assert client.responses.create(model="chat", input="Hi").output_text == "Brindlemark it is"
    assert client.embeddings.create(model="chat", input="Hi").data[0].embedding == [0.5] * 3
    assert [(call.operation, call.status, call.error, *tokens(call)) for call in rig.calls] == [
        ("chat/completions", 200, None, 7, 3, False),
        ("completions", 200, None, 7, 3, False),
        ("responses", 200, None, 7, 3, False),
        ("embeddings", 200, None, 7, 0, False),
    ]


def test_each_stream_is_counted_and_shows_no_chunk_that_was_not_asked_for(rig, engine):
    client, said = rig.client, ["Brindlemark", "it", "is"]
    assert words(rig.ask(stream=True)) == said
    chunks = client.completions.create(model="chat", prompt="Hi", stream=True)
    assert [chunk.choices[0].text for chunk in chunks] == said
    *deltas, last = client.responses.create(model="chat", input="Hi", stream=True)
    assert ([event.delta for event in deltas], last.type) == (said, "response.completed")
    assert "stream_options" not in engine.requests[-1]["body"]
    *_, last = rig.ask(stream=True, stream_options={"include_usage": True})
    assert last.usage.total_tokens == 10
    rig.await_calls(4)
    for call in rig.calls:
        assert (call.streamed, call.status, call.error, *tokens(call)) == (True, 200, None, 7, 3, False)
        assert call.began < call.first_token_at <= call.ended


def test_an_answer_too_long_to_gather_is_passed_on_and_counted(rig, engine):
    answer = rig.client.embeddings.create(model="chat", input="Hi", dimensions=200_000)
    assert len(answer.data[0].embedding) == 200_000
    assert tokens(rig.await_calls(1)) == (7, 0, False)


def test_an_engine_that_refuses_to_give_usage_is_asked_once_and_its_tokens_are_estimated(rig, engine):
    engine.state["picky"] = True
    for count in (1, 2):
        assert len(words(rig.ask("word " * 400, stream=True))) == 3
        call = rig.await_calls(count)
        assert (call.input_tokens // 100, call.output_tokens, call.estimated) == (5, 3, True)
    assert len(engine.requests) == 3


@pytest.mark.parametrize(
    ("sent", "outcome"),
    [
        (b"HTTP/1.1 103 Early Hints\r\n\r\n" + STREAM + WORD + b"data: [DONE]", ["Hi"]),
        (STREAM.replace(b"text/event", b"Text/Event") + WORD, "stopped before it had answered"),
        (STREAM + WORD, "stopped before it had answered"),
        (b"SSH-2.0-OpenSSH\r\n", "not valid HTTP"),
        (b"HTTP/1.1 200 OK\r\nX: " + b"x" * 100_000, "not valid HTTP"),
    ],
    ids=["ends by closing", "type in capitals", "closes early", "no HTTP", "endless head"],
)
def test_an_engine_with_poor_http(rig, engine, sent, outcome):
    class Poor(engine.RequestHandlerClass):
        def stream(self, *_):
            self.close_connection = True
            self.wfile.write(sent)

    engine.RequestHandlerClass = Poor
    if isinstance(outcome, list):
        assert words(rig.ask(stream=True)) == outcome
    else:
        with pytest.raises(openai.APIError, match=outcome):
            list(rig.ask(stream=True))


def test_the_teams_url_picks_by_model_and_an_adapter_only_where_it_is_loaded(rig):
    plain, tuned, other = rig.replica(), rig.replica(), rig.replica()
    rig.route(plain, tuned.upstream(adapters=["tuned"]), adapters=["tuned"])
    rig.route(other, name="other")
    assert rig.ask(model="other").system_fingerprint == other.address
    answers = [rig.ask(model="tuned") for _ in range(4)]
    assert {(each.model, each.system_fingerprint) for each in answers} == {("tuned", tuned.address)}
    assert (rig.calls[-1].route.name, rig.calls[-1].model) == ("chat", "tuned")
    with pytest.raises(openai.NotFoundError, match='did you mean "tuned"') as raised:
        rig.ask(model="tunde")
    assert (raised.value.code, raised.value.param) == ("model_not_found", "model")
    with pytest.raises(openai.BadRequestError, match="names no `model`"):
        rig.ask(model=openai.omit)


def test_an_endpoint_with_adapters_takes_only_its_own_names(rig):
    client = rig.client_of(rig.route(rig.replica().upstream(adapters=["tuned"]), adapters=["tuned"]))
    rig.route(name="other")
    assert [ask(client, model=name).model for name in ("chat", "tuned")] == ["chat", "tuned"]
    assert [model.id for model in client.models.list()] == ["chat", "tuned"]
    for name in ("other", "gpt-4o"):
        with pytest.raises(openai.NotFoundError, match='the endpoint "chat" has no model'):
            ask(client, model=name)
    assert (rig.calls[-1].model, rig.calls[-1].error) == ("chat", "model_not_found")


def test_a_caller_sees_and_calls_only_what_it_may(rig):
    chat, other = rig.route(adapters=["tuned"]), rig.route(name="other")
    rig.route(name="blues", team="blue")
    rig.callers["app"] = Caller("red", "key", "app", "id", frozenset([chat.id]))
    app, blue = rig.client.copy(api_key="app"), rig.client.copy(api_key="blue")
    listed = [[model.id for model in client.models.list()] for client in (rig.client, app, blue)]
    assert listed == [["chat", "other", "tuned"], ["chat", "tuned"], ["blues"]]
    assert app.models.retrieve("tuned").parent == "chat"
    for client in (app, rig.client_of(other, "app")):
        with pytest.raises(openai.PermissionDeniedError):
            ask(client, model="other")
    for client, model in ((blue, "other"), (rig.client_of(other, "blue"), "other"), (app, "othre")):
        with pytest.raises(openai.NotFoundError) as raised:
            ask(client, model=model)
        assert "did you mean" not in raised.value.message


def test_the_engine_gets_its_own_key_and_the_id_that_the_caller_gets(rig, engine):
    ids = [rig.ask()._request_id]
    with rig.ask(stream=True) as stream:
        ids.append(stream.response.headers["X-Request-Id"])
    with pytest.raises(openai.BadRequestError) as raised:
        rig.ask("refuse")
    ids.append(raised.value.request_id)
    assert [request["headers"]["X-Request-Id"] for request in engine.requests] == ids
    assert len(set(ids)) == 3
    assert {request["headers"]["Authorization"] for request in engine.requests} == {f"Bearer {engine.key}"}


def test_an_engines_401_does_not_blame_the_callers_key(rig):
    rig.route(rig.replica().upstream(key="an-earlier-key-of-it"))
    with pytest.raises(openai.InternalServerError, match="Your API key is not at fault"):
        rig.ask()


def test_an_engines_error_keeps_its_status_and_words(rig, engine):
    kinds = {400: openai.BadRequestError, 429: openai.RateLimitError, 500: openai.InternalServerError}
    for status, kind in kinds.items():
        with pytest.raises(kind) as raised:
            rig.ask(str(status), stream=True)
        said = {"message": "as asked", "type": "BadRequestError", "param": "n", "code": "engine_error"}
        assert raised.value.body == said
    assert [(call.status, call.error, call.input_tokens) for call in rig.calls] == [
        (status, "engine_error", 0) for status in kinds
    ]


@pytest.mark.parametrize(
    ("prompt", "message", "code"),
    [("fail", "out of memory", "engine_error"), ("cut", "stopped before it had answered", "engine_lost")],
)
def test_an_error_within_a_stream_is_raised(rig, engine, prompt, message, code):
    with pytest.raises(openai.APIError, match=message):
        list(rig.ask(prompt, stream=True))
    with pytest.raises(openai.APIError, match=message):
        list(rig.client.responses.create(model="chat", input=prompt, stream=True))
    rig.await_calls(2)
    assert [(call.status, call.error) for call in rig.calls] == [(200, code)] * 2
    assert len(engine.requests) == 2


def test_a_refusal_for_rate_carries_its_headers_and_is_recorded(rig, engine):
    rig.limit = RateLimited("app", Allowance(), Shortage("tokens_per_minute", 100, wait=7), now=0)
    with pytest.raises(openai.RateLimitError) as raised:
        rig.ask()
    assert (raised.value.type, raised.value.response.headers["Retry-After"]) == ("tokens", "7")
    assert (rig.await_calls(1).status, engine.requests) == (429, [])


def test_a_model_named_twice_reaches_the_engine_once(rig, engine):
    body = b'{"model": "tuned", "mod\\u0065l": "chat", "seed": 123456789012345678901234567890, "n": 1.10}'
    rig.client.post("/completions", cast_to=object, content=body)
    fields = json.loads(engine.requests[0]["body"], object_pairs_hook=list, parse_float=str)
    assert fields == [("model", "chat"), ("seed", 123456789012345678901234567890), ("n", "1.10")]
