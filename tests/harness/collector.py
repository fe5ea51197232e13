"""A receiver that decodes OTLP over HTTP."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass(frozen=True)
class Received:
    service: str
    name: str
    trace_id: str
    span_id: str
    parent_id: str
    attributes: dict
    links: list
    """Each as its trace id, span id and attributes."""
    failed: bool
    start: int
    end: int
    """Nanoseconds since 1970."""


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.spans = []
        self.bodies = []
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.server_port}"}

    def trace(self, trace_id):
        return [span for span in self.spans if span.trace_id == trace_id]

    def ancestors(self, span):
        by_id = {each.span_id: each for each in self.trace(span.trace_id)}
        while span := by_id.get(span.parent_id):
            yield span


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.bodies.append(body)
        request = ExportTraceServiceRequest.FromString(body)
        for group in request.resource_spans:
            resource = _attributes(group.resource)
            for span in (span for scope in group.scope_spans for span in scope.spans):
                ids = (span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex())
                links = [(link.trace_id.hex(), link.span_id.hex(), _attributes(link)) for link in span.links]
                failed = span.status.code == span.status.STATUS_CODE_ERROR
                times = span.start_time_unix_nano, span.end_time_unix_nano
                self.server.spans.append(
                    Received(
                        resource["service.name"], span.name, *ids, _attributes(span), links, failed, *times
                    )
                )
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def _attributes(holder):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in holder.attributes}


@contextmanager
def collecting():
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def collector():
    with collecting() as server:
        yield server
