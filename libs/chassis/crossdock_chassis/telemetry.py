"""Exports finished spans by OTLP, to the collector that the standard OTEL_* variables name."""

import asyncio
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from crossdock._version import __version__
from crossdock_chassis.settings import BadSettings
from crossdock_proto.base import now
from crossdock_proto.traces import Span

if TYPE_CHECKING:
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.trace import Tracer
    from requests import Session

_LAST_PATIENCE = 3
"""Seconds that a service which is stopping waits for the collector."""


class Telemetry:
    """A stage outlives any one process, so its span is kept as data and handed over whole when it ends."""

    def __init__(self) -> None:
        self._processor: BatchSpanProcessor | None = None
        if _wanted():
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.trace import export

            self._processor = export.BatchSpanProcessor(OTLPSpanExporter(session=_session()))

    @property
    def exporting(self) -> bool:
        return self._processor is not None

    def export(self, span: Span) -> None:
        if self._processor is not None and span.ended_at is not None:
            self._processor.on_end(_readable(span))

    @contextmanager
    def span(
        self, name: str, parent: str | None, service: str, team: str, **attributes: str
    ) -> Iterator[None]:
        """For the collector alone: no journey shows it. An error is named only by its kind."""
        if not (self.exporting and parent):
            yield
            return
        span = Span.begin(name, parent=parent, service=service, team=team, at=now(), **attributes)
        try:
            yield
        except Exception as error:
            self.export(span.ended(now(), type(error).__name__))
            raise
        self.export(span.ended(now()))

    def tracer(self, service: str) -> "Tracer":
        """For spans that are too many to keep, so it samples as OTEL_TRACES_SAMPLER says."""
        from opentelemetry.sdk.trace import TracerProvider

        provider = TracerProvider(resource=_resource(service), shutdown_on_exit=False)
        if self._processor is not None:
            provider.add_span_processor(self._processor)
        return provider.get_tracer("crossdock")

    async def close(self) -> None:
        if self._processor is not None:
            flushing = threading.Thread(target=self._processor.shutdown, daemon=True)
            flushing.start()
            await asyncio.to_thread(flushing.join, _LAST_PATIENCE)


def _wanted() -> bool:
    """Refuses settings with which the exporter would only fail, batch after batch."""
    off = os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
    name, endpoint = _otlp_setting("ENDPOINT")
    if off or os.environ.get("OTEL_TRACES_EXPORTER") == "none" or not endpoint:
        return False
    if not endpoint.startswith(("http://", "https://")):
        raise BadSettings(f"{name} must begin with http:// or https://")
    name, protocol = _otlp_setting("PROTOCOL")
    if protocol not in ("", "http/protobuf"):
        raise BadSettings(
            f'{name} is "{protocol}", but Crossdock sends only http/protobuf. '
            "Set that, with the collector's HTTP port, which is usually 4318"
        )
    for name, path in map(_otlp_setting, ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")):
        if path and not os.access(path, os.R_OK):
            raise BadSettings(f"{name}: the file cannot be read")
    return True


def _session() -> "Session | None":
    """The exporter's own would let REQUESTS_CA_BUNDLE overrule the collector's certificate."""
    if not _otlp_setting("CERTIFICATE")[1]:
        return None
    import requests

    session = requests.Session()
    session.trust_env = False
    session.proxies = requests.utils.get_environ_proxies(_otlp_setting("ENDPOINT")[1])
    return session


def _otlp_setting(suffix: str) -> tuple[str, str]:
    name = f"OTEL_EXPORTER_OTLP_TRACES_{suffix}"
    name = name if os.environ.get(name) else f"OTEL_EXPORTER_OTLP_{suffix}"
    return name, os.environ.get(name, "").strip()


@cache
def _resource(service: str) -> "Resource":
    from opentelemetry.sdk.resources import Resource

    return Resource.create({"service.name": f"crossdock-{service}", "service.version": __version__})


def _readable(span: Span) -> "ReadableSpan":
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.sdk.util.instrumentation import InstrumentationScope
    from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

    def context(span_id: str) -> SpanContext:
        return SpanContext(int(span.trace_id, 16), int(span_id, 16), False, TraceFlags(TraceFlags.SAMPLED))

    attributes = {"team": span.team, **span.attributes}
    return ReadableSpan(
        span.name,
        context(span.span_id),
        parent=context(span.parent_id) if span.parent_id else None,
        resource=_resource(span.service),
        attributes={f"crossdock.{name}": value for name, value in attributes.items() if value},
        status=Status(StatusCode.ERROR, span.error) if span.error else Status(StatusCode.OK),
        start_time=round(span.started_at.timestamp() * 1e9),
        end_time=round((span.ended_at or span.started_at).timestamp() * 1e9),
        instrumentation_scope=InstrumentationScope("crossdock"),
    )
