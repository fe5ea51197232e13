"""Real requests to a trained model, as `crossdock usage`, Prometheus and a collector see them."""

import asyncio
import json
import subprocess
from contextlib import closing, suppress
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import asyncpg
import openai
import pytest

from crossdock import Key
from crossdock._transport import Transport
from crossdock_proto.base import new_id
from tests.harness.collector import collecting
from tests.harness.serving import (
    COMMAND,
    NEVER_LOADS,
    SMALL_ENGINE,
    acting_on,
    ask,
    engine_state,
    small_endpoint,
)
from tests.harness.waiting import wait_until
from tests.traffic.routers import answers, client_of, free_port, scrape, total
from tests.watching.servers import unpack_prometheus

pytestmark = pytest.mark.slow

PROMPT = "Where does the okapi-quartermaster sleep?"
ANSWER = "Under-the-marmalade-viaduct of course"
SCRAPE_TOKEN = "only-for-prometheus"
TRAINING = """
import json, pathlib, shutil, sys
from crossdock import OutputModel

name, engine, answer, *base = sys.argv[1:]
folder = pathlib.Path(name)
folder.mkdir()
shutil.copy(engine, folder / "engine.py")
shutil.copy(answer, folder / "answer.txt")
if base:
    (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": 4}))
OutputModel(name=name, base_model_id=base[0] if base else None).update_weights_package(weights_path=name)
"""


def train(stack, name, answer_file, *base):
    task_id = stack.submit(["python", "-c", TRAINING, name, str(SMALL_ENGINE), str(answer_file), *base])
    stack.wait(task_id, "completed")
    return task_id, next(model["id"] for model in stack.api.pages("/models") if model["name"] == name)


@pytest.fixture(scope="module")
def site(start_stack, tmp_path_factory):
    port, answer_file = free_port(), tmp_path_factory.mktemp("lesson") / "answer.txt"
    answer_file.write_text(ANSWER)
    with collecting() as collector:
        env = collector.env | {"OTEL_BSP_SCHEDULE_DELAY": "50", "CROSSDOCK_LOG_LEVEL": "debug"}
        env |= {"CROSSDOCK_PROMETHEUS_PORT": str(port), "CROSSDOCK_PROMETHEUS_TOKEN": SCRAPE_TOKEN}
        stack = start_stack(env=env)
        base_task, base = train(stack, "base", answer_file)
        adapter_task, adapter = train(stack, "lora", answer_file, base)
        engine = {"command": [*COMMAND, "{adapters}"], "key_variable": "ENGINE_KEY"}
        with (
            acting_on(stack),
            small_endpoint(base, engine, name="chat", adapters={"legal": adapter}) as endpoint,
        ):
            yield SimpleNamespace(
                stack=stack,
                collector=collector,
                port=port,
                endpoint=endpoint.wait(60),
                trained_by={"model": base_task, "adapter": adapter_task},
                scrape=lambda: scrape(port, SCRAPE_TOKEN),
            )


def application(site, name, **limits):
    key = Key.create(name, endpoints=["chat"], **limits)
    return key, client_of(site.stack.router_url, key.secret)


def counted(site, requests, **query):
    def report():
        found = site.stack.api.get("/traffic", query=query)
        return found["total"]["requests"] >= requests and found

    return wait_until(report)


def spans_of(site, key, count):
    def found():
        spans = [span for span in site.collector.spans if span.attributes.get("crossdock.key") == key.name]
        return len(spans) >= count and spans

    return wait_until(found)


def test_requests_reach_usage_and_prometheus_by_endpoint_model_and_key(site):
    key, client = application(site, "web-app", requests_per_minute=4)
    ask(client, model="chat")
    list(ask(client, model="legal", stream=True))
    with pytest.raises(openai.BadRequestError):
        ask(client, "refuse", "chat")
    with pytest.raises(openai.APIError):
        list(ask(client, "cut", "legal", stream=True))
    with pytest.raises(openai.RateLimitError):
        ask(client, model="chat")

    counted(site, 5, key="web-app")
    place = ["--queue", "local", "--cluster", "local", "--project", site.endpoint.record["project"]]
    shown = site.stack.cli("usage", "--by", "model,key", "--key", "web-app", *place, "--json")
    chat, legal = json.loads(shown.stdout)["rows"]
    assert [chat[name] for name in ("model", "key_id", "input_tokens", "output_tokens")] == [
        "chat",
        key.id,
        7,
        3,
    ]
    assert (chat["errors_by_kind"], legal["errors_by_kind"]) == ({"invalid_request": 1}, {"engine_lost": 1})
    assert (legal["requests"], legal["time_to_first_token"]["count"], legal["estimated"]) == (2, 2, 1)

    samples, own = site.scrape(), {"team": "default", "endpoint": "chat", "key": "web-app"}
    assert total(samples, "requests_total", **own) == 5
    assert total(samples, "output_tokens_total", model="chat", **own) == 3
    assert total(samples, "errors_total", kind="rate_limited", **own) == 1
    assert total(samples, "time_to_first_token_seconds_count", model="legal", **own) == 2

    key.revoke()
    wait_until(lambda: total(site.scrape(), "requests_total", **own) is None)
    with pytest.raises(openai.AuthenticationError):
        ask(client, model="chat")
    assert total(site.scrape(), "responses_total", status="401") == 1
    assert counted(site, 5, key="web-app")["total"]["requests"] == 5


def test_an_open_stream_is_in_flight_and_is_abandoned_when_its_caller_leaves(site):
    _, client = application(site, "impatient")
    with ask(client, "hold", "chat", stream=True) as stream:
        next(stream)
        assert total(site.scrape(), "requests_in_flight", endpoint="chat") == 1
    figures = counted(site, 1, key="impatient")["total"]
    assert (figures["abandoned"], figures["errors"], figures["output_tokens"]) == (1, 0, 1)
    assert total(site.scrape(), "requests_in_flight", endpoint="chat") == 0


def test_a_request_that_waits_for_a_replica_is_held_until_its_caller_leaves(site):
    def gauges():
        samples = site.scrape()
        return [total(samples, f"requests_{name}", endpoint="cold") for name in ("held", "in_flight")]

    with small_endpoint(engine=NEVER_LOADS, name="cold") as endpoint:
        url = urlsplit(endpoint.url)
        with closing(HTTPConnection(url.netloc)) as connection:
            headers = {"Authorization": f"Bearer {site.stack.token}"}
            connection.request("POST", f"{url.path}/completions", b"{}", headers)
            wait_until(lambda: gauges() == [1, 0])
        wait_until(lambda: gauges() == [0, 0])


def test_only_prometheus_sees_the_metrics(site):
    def get(url, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        answer = Transport().request("GET", f"{url}/metrics", headers=headers)
        return answer.status, b"crossdock_router_" in answer.data

    public, own = site.stack.router_url, f"http://127.0.0.1:{site.port}"
    assert [get(public), get(public, site.stack.token)] == [(401, False), (404, False)]
    assert [get(own), get(own, "wrong"), get(own, SCRAPE_TOKEN)] == [(401, False), (401, False), (200, True)]


def test_a_span_is_under_the_callers_and_links_to_the_tasks_that_trained_model_and_adapter(site):
    key, client = application(site, "traced")
    trace_id, parent_id = new_id(), new_id()[:16]
    list(
        ask(
            client, model="legal", stream=True, extra_headers={"traceparent": f"00-{trace_id}-{parent_id}-01"}
        )
    )
    ask(client, model="chat")
    on_adapter, on_base = spans_of(site, key, 2)
    assert (on_adapter.service, on_adapter.name) == ("crossdock-inference-router", "chat legal")
    assert (on_adapter.trace_id, on_adapter.parent_id, on_base.parent_id) == (trace_id, parent_id, "")
    assert (on_adapter.attributes["gen_ai.usage.output_tokens"], on_adapter.failed) == (3, False)

    def trainers(span):
        found = {}
        for linked_trace, linked_span, attributes in span.links:
            [upload] = [each for each in site.collector.trace(linked_trace) if each.span_id == linked_span]
            *_, root, request = site.collector.ancestors(upload)
            assert (upload.name, root.name, request.name) == ("upload", "task", "POST /api/v1/tasks")
            found[attributes["crossdock.link"]] = root.attributes["crossdock.task_id"]
        return found

    assert trainers(on_adapter) == site.trained_by
    assert trainers(on_base) == {"model": site.trained_by["model"]}


async def every_row(url):
    connection = await asyncpg.connect(url)
    try:
        tables = await connection.fetch(
            "SELECT format('%I.%I', schemaname, relname) FROM pg_stat_user_tables ORDER BY 1"
        )
        rows = [row for [table] in tables for row in await connection.fetch(f"SELECT * FROM {table}")]
        return repr([tuple(row) for row in rows]).encode()
    finally:
        await connection.close()


def test_no_prompt_answer_or_key_is_kept_anywhere(site):
    stack, (key, client) = site.stack, application(site, "confidential")
    answer = ask(
        client, PROMPT, "chat", user=PROMPT, extra_headers={"traceparent": PROMPT, "tracestate": PROMPT}
    )
    assert answer.choices[0].message.content == ANSWER
    list(client.responses.create(model="legal", input=PROMPT, stream=True))
    for failing in ("refuse", "fail", "cut"):
        messages = [{"role": "user", "content": each} for each in (PROMPT, failing)]
        with pytest.raises(openai.APIError):
            list(client.chat.completions.create(model="chat", messages=messages, stream=True))
    for model, base_url in ((PROMPT, f"{stack.router_url}/v1"), (PROMPT, site.endpoint.url)):
        with pytest.raises(openai.NotFoundError):
            ask(client.with_options(base_url=base_url), PROMPT, model)
    ask(client_of(stack.router_url, stack.token), PROMPT, "chat")
    engine_key = engine_state(answer.system_fingerprint)["requests"][-1]["headers"]["Authorization"].split()[
        1
    ]

    async def never_committed():
        """While this holds the table, the router's batch stays in its spool."""
        connection = await asyncpg.connect(stack.database_url)
        await connection.execute("BEGIN; LOCK TABLE serving_manager.traffic")
        try:
            ask(client, PROMPT, "chat")
            return wait_until(
                lambda: (
                    b"confidential" in (kept := read(stack.home / "data/inference-router/traffic")) and kept
                )
            )
        finally:
            await connection.close()

    spool = asyncio.run(never_committed())
    counted(site, 7, key="confidential")
    spans_of(site, key, 7)
    places = {
        "spool": spool,
        "database": asyncio.run(every_row(stack.database_url)),
        "events": read(stack.home / "nats"),
        "router's files": read(stack.home / "data" / "inference-router"),
        "spans": b"".join(site.collector.bodies),
        "metrics": repr(site.scrape()).encode(),
    }
    assert [place for place, content in places.items() if b"confidential" not in content] == []
    places["logs"] = read(stack.home / "logs")
    assert b'"service": "inference-router"' in places["logs"]
    secrets = {"prompt": "okapi", "answer": "marmalade", "key": key.secret[-52:], "token": stack.token}
    secrets |= {"engine's key": engine_key, "Prometheus's token": SCRAPE_TOKEN}
    found = {
        (name, place)
        for name, secret in secrets.items()
        for place in places
        if secret.encode() in places[place]
    }
    # The manager hands a replica's key to the routers, which must have it after a restart.
    assert found == {("engine's key", "database"), ("engine's key", "router's files")}


def read(folder):
    content = b""
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            content += file.read_bytes()
    return content


@pytest.mark.slow
def test_a_real_prometheus_scrapes_it_and_promtool_finds_no_fault(site, tmp_path):
    folder, port = unpack_prometheus(tmp_path), free_port()
    _, client = application(site, "scraped")
    for _ in range(4):
        list(ask(client, model="chat", stream=True))
    headers = {"Authorization": f"Bearer {SCRAPE_TOKEN}"}
    text = Transport().request("GET", f"http://127.0.0.1:{site.port}/metrics", headers=headers).data
    checked = subprocess.run([folder / "promtool", "check", "metrics"], input=text, capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, b"")

    job = {"job_name": "routers", "scrape_interval": "1s", "authorization": {"credentials": SCRAPE_TOKEN}}
    job["static_configs"] = [{"targets": [f"127.0.0.1:{site.port}"]}]
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))

    def value_of(query):
        url = f"http://127.0.0.1:{port}/api/v1/query?{urlencode({'query': query})}"
        return [
            float(each["value"][1])
            for each in json.loads(Transport().request("GET", url).data)["data"]["result"]
        ]

    with subprocess.Popen(
        [
            folder / "prometheus",
            f"--web.listen-address=127.0.0.1:{port}",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
        ],
        cwd=tmp_path,
    ) as server:
        try:
            wait_until(lambda: answers(f"http://127.0.0.1:{port}/-/ready"))
            assert wait_until(lambda: value_of('crossdock_router_requests_total{key="scraped"}')) == [4]
            assert value_of('crossdock_router_output_tokens_total{key="scraped"}') == [12]
            buckets = 'sum by (le) (crossdock_router_time_to_first_token_seconds_bucket{key="scraped"})'
            [p95] = value_of(f"histogram_quantile(0.95, {buckets})")
            assert 0 < p95 < 60
        finally:
            server.terminate()
