"""`crossdock status` on the shared stack, and the settings of tracing."""

import json
import ssl

import pytest
import trustme

from crossdock import __version__
from crossdock_chassis.settings import BadSettings
from crossdock_chassis.telemetry import Telemetry
from crossdock_proto.base import now
from crossdock_proto.routes import API_SERVICES
from crossdock_proto.traces import Span
from tests.harness.waiting import wait_until


def test_status_shows_each_service_and_cluster_with_its_version(stack):
    wait_until(lambda: not stack.api.get("/clusters")["items"][0]["silent"])
    done = stack.cli("status", "--json", check=False)
    status = json.loads(done.stdout)

    assert done.returncode == (3 if status["problems"] else 0)
    versions = {each["name"]: [one["version"] for one in each["replicas"]] for each in status["services"]}
    expected = (*API_SERVICES, "inference-router", "clearml-bridge")
    assert versions.items() >= {name: [__version__] for name in expected}.items()
    assert [(each["name"], each["launcher_version"]) for each in status["clusters"]] == [
        ("local", __version__)
    ]


def test_a_source_learns_that_its_consumer_has_caught_up(stack):
    def lag():
        [scheduler] = [each for each in stack.api.get("/status")["services"] if each["name"] == "scheduler"]
        return scheduler["messaging"]["consumers"].get("metrics-ingest")

    stack.api.post("/tasks", {"name": "news"})
    wait_until(lambda: lag() == {"messages": 0, "seconds": 0})


def test_a_mistyped_service_or_a_replay_of_nothing_is_refused(stack):
    assert 'no service "schedulr"' in stack.cli("dead-letters", "list", "schedulr", check=False).stderr
    assert "either ids or --all" in stack.cli("dead-letters", "discard", "scheduler", check=False).stderr


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("PROTOCOL", "grpc", "only http/protobuf"),
        ("TRACES_PROTOCOL", "http/json", "TRACES_PROTOCOL"),
        ("ENDPOINT", "collector:4317", "must begin with http"),
        ("CERTIFICATE", "/no/such.pem", "cannot be read"),
    ],
)
def test_a_setting_with_which_no_span_would_arrive_stops_the_start(name, value, complaint, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318")
    monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    with pytest.raises(BadSettings, match=complaint):
        Telemetry()
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    assert not Telemetry().exporting


async def test_spans_reach_a_collector_with_a_private_certificate_and_carry_its_header(
    start_receiver, monkeypatch, tmp_path
):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    receiver = start_receiver(lambda _: 200, tls=tls)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", receiver.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(tmp_path / "ca.pem"))
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "other.pem"))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=open%20sesame")
    telemetry = Telemetry()
    telemetry.export(Span.begin("guarded", parent=None, service="gateway", team="red", at=now()).ended(now()))
    await telemetry.close()

    [request] = receiver.wait(1)
    assert {name.lower(): value for name, value in request.headers.items()}["x-api-key"] == "open sesame"
    assert b"guarded" in request.body
