"""A busy installation as Prometheus, Jaeger and `crossdock status` see it, also while parts of it are down."""

import asyncio
import json
import math
import re
import subprocess
from contextlib import closing
from types import SimpleNamespace

import nats
import pytest
import trustme

from crossdock import Endpoint, PipelineController
from crossdock._transport import Transport
from crossdock_proto.messages import STREAM
from tests.harness.collector import collecting
from tests.harness.receivers import Receiver
from tests.harness.serving import COMMAND, SMALL_ENGINE, acting_on, ask, openai_client
from tests.harness.stack import LOCAL
from tests.harness.waiting import wait_until
from tests.traffic.routers import answers
from tests.watching import servers
from tests.watching.installation import down, free_run_of_ports, second_replica, sql, status

pytestmark = [pytest.mark.slow, pytest.mark.labs, pytest.mark.timeout(600)]

TRAINING = f"""
import os, pathlib, shutil
from crossdock import OutputModel

print("headers:", os.environ.get("OTEL_EXPORTER_OTLP_HEADERS"))
pathlib.Path("model").mkdir()
shutil.copy({str(SMALL_ENGINE)!r}, "model/engine.py")
pathlib.Path("model/answer.txt").write_text("Brindlemark")
OutputModel(name="watched").update_weights_package(weights_path="model")
"""
SLEEP = "import time; time.sleep(900)"


def setup(driver):
    gpus = LOCAL | {"capacity": {"cpu": 8, "gpu": 1}, "env": {"LD_LIBRARY_PATH": str(driver)}}
    return {
        "clusters": {"local": LOCAL, "gpus": gpus},
        "queues": {"gpu": {"resources": {"gpu": 1, "cpu": 1}, "targets": [{"cluster": "gpus"}]}},
        "teams": {"default": {"queues": ["local", "gpu"]}},
    }


@pytest.fixture(scope="module")
def site(start_stack, tmp_path_factory, prometheus_programs, nvml_library):
    """A pipeline has trained a model and serves it. One task holds the only GPU, and two wait for it."""
    folder, ports = tmp_path_factory.mktemp("watched"), free_run_of_ports()
    trustme.CA().cert_pem.write_to_path(folder / "ca.pem")
    with collecting() as collector, closing(Receiver()) as receiver:
        env = collector.env | {
            "OTEL_BSP_SCHEDULE_DELAY": "200",
            "OTEL_EXPORTER_OTLP_HEADERS": "x-api-key=private",
            "CROSSDOCK_PROMETHEUS_PORT": str(min(ports.values())),
            "CROSSDOCK_WEBHOOK_NETWORKS": "127.0.0.1/32",
            "CROSSDOCK_CA_FILE": str(folder / "ca.pem"),
        }
        stack = start_stack(setup(nvml_library.parent), split=True, env=env)
        with (
            acting_on(stack),
            second_replica(stack, "scheduler", env) as second,
            servers.prometheus(prometheus_programs, folder, [*ports.values(), second]) as prometheus,
        ):
            stack.api.post("/webhooks", {"url": receiver.url})
            for _ in range(3):
                stack.submit(SLEEP, "gpu")
            pipe = PipelineController("watched")
            pipe.add_step("train", stack.submit(TRAINING, enqueue=None))
            pipe.add_endpoint_step("serve", "${train.model}", "chat", engine={"command": COMMAND})
            pipe.start("local").wait(180)
            yield SimpleNamespace(
                stack=stack,
                ports=ports,
                prometheus=prometheus,
                collector=collector,
                receiver=receiver,
                pipe=pipe,
                client=openai_client(Endpoint.get("chat"), stack.token),
            )


def metrics_of(site, service):
    return Transport().request("GET", f"http://127.0.0.1:{site.ports[service]}/metrics").data


def test_one_trace_holds_every_service_from_enqueue_to_the_active_endpoint(site, tmp_path):
    trace_id = site.pipe.record["traceparent"].split("-")[1]
    parents = {
        ("gateway", "POST /api/v1/pipelines"): None,
        ("pipeline-controller", "pipeline"): "POST /api/v1/pipelines",
        ("scheduler", "task"): "pipeline",
        ("scheduler", "admission"): "task",
        ("scheduler", "cluster"): "task",
        ("host-launcher", "submit"): "cluster",
        ("runner", "run"): "task",
        ("metrics-ingest", "last batch"): "run",
        ("model-registry", "upload"): "run",
        ("serving-manager", "endpoint"): "upload",
        ("inference-router", "reach"): "endpoint",
        ("webhook-dispatcher", "deliver"): "task",
    }

    def missing():
        found = site.collector.trace(trace_id)
        names = {span.span_id: span.name for span in found} | {"": None}
        seen = {(span.service, span.name, names.get(span.parent_id, "?")) for span in found}
        return {(f"crossdock-{service}", name, parent) for (service, name), parent in parents.items()} - seen

    wait_until(lambda: not missing(), what=f"the spans {missing()}")
    assert "headers: None" in site.stack.console(site.pipe.steps["train"]["task_id"])
    assert not any(site.receiver.url.encode() in body for body in site.collector.bodies)

    spans = site.collector.trace(trace_id)
    with servers.jaeger(tmp_path) as jaeger:
        jaeger.add(spans)
        wait_until(lambda: len(jaeger.trace(trace_id)["spans"]) == len(spans))
        shown = jaeger.trace(trace_id)
    services = {process["serviceName"] for process in shown["processes"].values()}
    assert services == {f"crossdock-{service}" for service, _ in parents}
    # The replica's task still runs, so the collector does not yet have the parent of its stages.
    [replica] = {span.attributes["crossdock.task_id"] for span in spans if span.name == "reach"}
    open_spans = site.stack.api.get("/tasks/{task_id}/journey", task_id=replica)["spans"]
    known = {span["spanID"] for span in shown["spans"]} | {span["span_id"] for span in open_spans}
    assert {parent["spanID"] for span in shown["spans"] for parent in span["references"]} <= known


def test_two_schedulers_give_each_figure_once(site):
    expected = {
        'count(crossdock_build_info{service="scheduler"})': 2,
        'sum(crossdock_leader{service="scheduler"})': 1,
        'sum(crossdock_tasks{queue="gpu", status="queued"})': 2,
        'sum(crossdock_tasks{queue="gpu", status="running"})': 1,
        'sum(crossdock_cluster_allocated{resource="gpu"})': 1,
        'sum(crossdock_cluster_capacity{cluster="gpus", resource="gpu"})': 1,
        'sum(crossdock_queue_wait_seconds_count{queue="gpu"})': 2,
        'sum(crossdock_attempts_ended_total{outcome="completed"})': 1,
        'sum(crossdock_queue_longest_wait_seconds{queue="gpu", stage="admission"}) > bool 1': 1,
        # The stand-in for the driver says 10%, which is not idle.
        "round(100 * sum(crossdock_gpu_use_ratio_sum) / sum(crossdock_gpu_use_ratio_count))": 10,
        'sum(crossdock_gpu_use_ratio_bucket{le="0.05"})': 0,
        "count(ALERTS) or vector(0)": 0,
    }
    for query, value in expected.items():
        wait_until(lambda: site.prometheus.values(query) == [value], what=query)  # noqa: B023
    leaders = [replica["leader"] for replica in status(site.stack)["services"]["scheduler"]["replicas"]]
    assert sorted(leaders) == [False, True]


def test_every_query_of_the_dashboards_finds_data_and_the_rules_name_real_metrics(site):
    boards = [json.loads(path.read_text()) for path in (servers.ROOT / "deploy/grafana/dashboards").iterdir()]
    unanswered = {
        target["expr"].replace("$namespace", ".*").replace("$__rate_interval", "1m")
        for board in boards
        for panel in board["panels"]
        for target in panel["targets"]
    }
    assert len(unanswered) > 40
    for rule in servers.rules():
        unanswered |= set(re.findall(r"crossdock_\w+(?:\{.*?\})?", rule["expr"]))

    # A rate needs a wait that ends after the first scrape, and the others may all have ended before it.
    wait_until(lambda: site.prometheus.values("crossdock_queue_wait_seconds_count"))
    site.stack.wait(site.stack.submit("pass"), "completed")

    def answered():
        list(ask(site.client, stream=True))
        ask(site.client)
        for query in list(unanswered):
            if any(map(math.isfinite, site.prometheus.values(query))):
                unanswered.remove(query)
        return not unanswered

    wait_until(answered, what=unanswered)


def test_promtool_finds_no_fault_and_no_caller_can_add_a_series(site, prometheus_programs):
    for path in ("/api/v1/tasks/invented-1", "/api/v1/invented-2", "/invented-3"):
        headers = {"Authorization": f"Bearer {site.stack.token}"}
        Transport().request("GET", site.stack.url + path, headers=headers)
    assert b'route="GET /api/v1/tasks/{task_id}",service="scheduler",status="404"' in metrics_of(
        site, "scheduler"
    )
    manual = (servers.ROOT / "docs/monitoring.md").read_text()
    for service in site.ports:
        text = metrics_of(site, service)
        checked = subprocess.run(
            [prometheus_programs / "promtool", "check", "metrics"], input=text, capture_output=True
        )
        assert (checked.returncode, checked.stderr) == (0, b"")
        assert b"invented" not in text
        for name in re.findall(r"^# TYPE crossdock_(?!router_)(\w+)", text.decode(), re.M):
            assert f"`{name}`" in manual


def test_dead_letters_raise_an_alert_and_are_shown_replayed_or_discarded(site):
    stack = site.stack

    def letters():
        return json.loads(stack.cli("dead-letters", "list", "--json").stdout)

    def recorded(task_id):
        return sql(stack, "SELECT count(*) FROM metrics_ingest.tasks WHERE id = $1", task_id)

    sql(stack, "ALTER TABLE metrics_ingest.tasks ADD CONSTRAINT broken CHECK (ended_at IS NULL) NOT VALID")
    kept, dropped = (stack.submit(SLEEP, "gpu") for _ in range(2))
    for task_id in (kept, dropped):
        stack.api.post("/tasks/{task_id}/abort", task_id=task_id)
    wait_until(lambda: len(letters()) == 2)
    first, second = (str(letter["id"]) for letter in letters())
    assert (
        wait_until(lambda: site.prometheus.firing("CrossdockDeadLetters"))[0]["service"] == "metrics-ingest"
    )
    assert "problem: metrics-ingest has 2 dead letters" in stack.cli("status", check=False).stdout
    assert re.search(
        rf"metrics-ingest +{first} .* task.aborted +{kept[:8]}", stack.cli("dead-letters", "list").stdout
    )
    assert re.search(f"(?s)broken.*{kept}", stack.cli("dead-letters", "show", "metrics-ingest", first).stdout)
    again = stack.cli("dead-letters", "replay", "metrics-ingest", "--all", check=False)
    assert (again.returncode, again.stdout, again.stderr.count("failed again")) == (1, "Applied 0 of 2.\n", 2)

    sql(stack, "ALTER TABLE metrics_ingest.tasks DROP CONSTRAINT broken")
    stack.cli("dead-letters", "discard", "metrics-ingest", second)
    stack.cli("dead-letters", "replay", "metrics-ingest", first)
    assert (letters(), recorded(kept), recorded(dropped)) == ([], 1, 0)
    wait_until(lambda: not site.prometheus.firing("CrossdockDeadLetters"))


def test_the_lag_of_a_consumer_that_is_down_is_true_though_the_stream_has_lost_its_messages(site):
    stack, lag = site.stack, 'crossdock_consumer_lag_messages{service="scheduler", consumer="metrics-ingest"}'
    truth = "SELECT numbered - position FROM scheduler.outbox_state, metrics_ingest.inbox"

    async def purge():
        async with await nats.connect(stack.nats_url) as client:
            await client.jetstream().purge_stream(STREAM)

    wait_until(lambda: site.prometheus.values(lag) == [0])
    with down(stack, "metrics-ingest"):
        for _ in range(5):
            stack.submit(SLEEP, enqueue=None)
        wait_until(lambda: sql(stack, truth) >= 5)
        asyncio.run(purge())
        wait_until(lambda: site.prometheus.values(lag) == [sql(stack, truth)])
        sql(stack, "UPDATE scheduler.outbox SET created_at = created_at - interval '2 minutes'")
        assert (
            wait_until(lambda: site.prometheus.firing("CrossdockConsumerLagging"))[0]["consumer"]
            == "metrics-ingest"
        )
        for alert in ("CrossdockServiceDown", "CrossdockReplicaDown"):
            assert len(wait_until(lambda: site.prometheus.firing(alert))) == 1  # noqa: B023
        silent, behind = status(stack)["problems"]
        assert silent == "metrics-ingest: does not answer"
        assert re.fullmatch(r"metrics-ingest is 1\d\d s behind scheduler", behind)
    wait_until(
        lambda: site.prometheus.values(lag) == [0] and not site.prometheus.firing("CrossdockConsumerLagging")
    )
    wait_until(lambda: not site.prometheus.firing("CrossdockServiceDown"))


def test_without_nats_outboxes_age_and_the_status_still_comes(site):
    with down(site.stack, "nats"):
        site.stack.submit(SLEEP, enqueue=None)
        sql(site.stack, "UPDATE scheduler.outbox SET created_at = created_at - interval '2 minutes'")
        assert wait_until(lambda: site.prometheus.firing("CrossdockOutboxStuck"))[0]["service"] == "scheduler"
        wait_until(lambda: site.prometheus.firing("CrossdockNatsUnreachable"))
        found = status(site.stack)
        assert answers(f"{site.stack.url}/readyz")
        assert found["services"]["gateway"]["problem"] == "cannot reach NATS"
        assert found["services"]["scheduler"]["problem"] == "runs, but does not answer over NATS"


def test_without_postgres_scrapes_and_operators_are_answered_and_the_logs_stay_short(site):
    stack, log = site.stack, site.stack.home / "logs/scheduler.log"
    member = stack.api_for("default").credentials.token
    revoked = stack.api.post("/tokens", {"operator": True})
    stack.api.post("/tokens/{token_id}/revoke", token_id=revoked["id"])
    before = len(log.read_text().splitlines())
    with down(stack, "postgres"):
        wait_until(lambda: site.prometheus.values('count(crossdock_connected{to="postgres"} == 0)') == [8])
        wait_until(lambda: site.prometheus.firing("CrossdockPostgresUnreachable"))
        wait_until(lambda: not site.prometheus.query("crossdock_tasks"))
        assert set(site.prometheus.values("up")) == {1}
        probe = f"http://127.0.0.1:{site.ports['scheduler']}"
        assert [Transport().request("GET", probe + path).status for path in ("/healthz", "/readyz")] == [
            200,
            503,
        ]
        found = status(stack)
        assert [each["problem"] for each in found["services"]["scheduler"]["replicas"]] == [
            "cannot reach Postgres"
        ] * 2
        assert (found["services"]["inference-router"]["problem"], found["clusters"]) == (None, None)
        for token in (member, revoked["token"]):
            headers = {"Authorization": f"Bearer {token}"}
            assert Transport().request("GET", f"{stack.url}/api/v1/status", headers=headers).status == 503
        assert len(log.read_text().splitlines()) - before < 25
