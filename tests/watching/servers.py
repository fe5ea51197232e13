"""A real Prometheus and a real Jaeger, on loopback."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import yaml

from crossdock._transport import Transport
from deploy.lab.programs import conda
from tests.harness.lanes import PORTS
from tests.harness.waiting import wait_until
from tests.traffic.routers import answers

ROOT = Path(__file__).parents[2]
ALERTS = ROOT / "deploy/prometheus/alerts.yml"


def rules():
    return [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]


def unpack_prometheus(folder):
    """Debian's, which has promtool. Installing it would start a server on every interface."""
    download = ["apt-get", "-qq", "download", "prometheus"]
    if subprocess.run(download, cwd=folder, capture_output=True).returncode:
        subprocess.run(["apt-get", "-qq", "update"], check=True)
        subprocess.run(download, cwd=folder, check=True)
    subprocess.run(["dpkg", "-x", next(folder.glob("prometheus_*.deb")), folder], check=True)
    return folder / "usr" / "bin"


@contextmanager
def _running(command, folder, ready_url):
    with (
        (folder / "server.log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            wait_until(lambda: answers(ready_url))
            yield
        finally:
            server.terminate()


class Prometheus:
    def __init__(self, url):
        self._url = url

    def query(self, expression):
        """Each series as its labels and its value."""
        answer = Transport().request("GET", f"{self._url}/api/v1/query?{urlencode({'query': expression})}")
        assert answer.status == 200, answer.data
        return [
            (each["metric"], float(each["value"][1])) for each in json.loads(answer.data)["data"]["result"]
        ]

    def values(self, expression):
        return [value for _, value in self.query(expression)]

    def firing(self, alert):
        return [labels for labels, _ in self.query(f'ALERTS{{alertname="{alert}", alertstate="firing"}}')]


@contextmanager
def prometheus(programs, folder, ports):
    """With the shipped rules, which fire without their delays."""
    hasty = [{name: value for name, value in rule.items() if name != "for"} for rule in rules()]
    (folder / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": hasty}]}))
    job = {"job_name": "crossdock", "static_configs": [{"targets": [f"127.0.0.1:{port}" for port in ports]}]}
    config = {
        "global": {"scrape_interval": "3s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [job],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{next(PORTS)}"
    options = [f"--web.listen-address={address}", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with _running([programs / "prometheus", *options], folder, f"http://{address}/-/ready"):
        yield Prometheus(f"http://{address}")


class Jaeger:
    def __init__(self, query_url, zipkin_url):
        self._query_url, self._zipkin_url = query_url, zipkin_url

    def add(self, spans):
        """conda-forge's Jaeger is from before OTLP, so the decoded spans go in as Zipkin's."""
        body = [
            {
                "traceId": span.trace_id,
                "id": span.span_id,
                "name": span.name,
                "timestamp": span.start // 1000,
                "duration": max(1, (span.end - span.start) // 1000),
                "localEndpoint": {"serviceName": span.service},
                **({"parentId": span.parent_id} if span.parent_id else {}),
            }
            for span in spans
        ]
        headers = {"Content-Type": "application/json"}
        answer = Transport().request(
            "POST", self._zipkin_url, headers=headers, body=json.dumps(body).encode()
        )
        assert answer.status == 202, answer.data

    def trace(self, trace_id):
        answer = Transport().request("GET", f"{self._query_url}/api/traces/{trace_id}")
        return json.loads(answer.data)["data"][0] if answer.status == 200 else {"spans": []}


@contextmanager
def jaeger(folder):
    """Each of its servers would otherwise listen on every interface."""
    servers = [
        *(
            "admin.http.",
            "collector.grpc-server.",
            "collector.http-server.",
            "collector.zipkin.",
            "http-server.",
        ),
        *("query.grpc-server.", "query.http-server."),
        *(f"processor.{kind}.server-" for kind in ("jaeger-binary", "jaeger-compact", "zipkin-compact")),
    ]
    at = {server: f"127.0.0.1:{next(PORTS)}" for server in servers}
    command = [
        conda("jaeger", "jaeger-all-in-one") / "jaeger-all-in-one",
        *(f"--{server}host-port={address}" for server, address in at.items()),
        f"--reporter.grpc.host-port={at['collector.grpc-server.']}",
    ]
    query_url = f"http://{at['query.http-server.']}"
    with _running(command, folder, f"{query_url}/api/services"):
        yield Jaeger(query_url, f"http://{at['collector.zipkin.']}/api/v2/spans")
