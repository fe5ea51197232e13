"""Exports finished spans by OTLP, to the collector that the standard OTEL_* variables name."""

import asyncio
import os
from typing import TYPE_CHECKING

from crossdock_proto.traces import Span

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.sdk.trace.export import BatchSpanProcessor


class Telemetry:
    """A stage outlives any one process, so its span is kept as data and handed over whole when it ends."""

    def __init__(self) -> None:
        self._processor: BatchSpanProcessor | None = None
        if any(os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") for name in ("ENDPOINT", "TRACES_ENDPOINT")):
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.trace import export

            self._processor = export.BatchSpanProcessor(OTLPSpanExporter())

    @property
    def exporting(self) -> bool:
        return self._processor is not None

    def export(self, span: Span) -> None:
        if self._processor is not None and span.ended_at is not None:
            self._processor.on_end(_readable(span))

    async def close(self) -> None:
        if self._processor is not None:
            await asyncio.to_thread(self._processor.shutdown)


def _readable(span: Span) -> "ReadableSpan":
    from opentelemetry.sdk.resources import Resource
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
        resource=Resource.create({"service.name": f"crossdock-{span.service}"}),
        attributes={f"crossdock.{name}": value for name, value in attributes.items()},
        status=Status(StatusCode.ERROR, span.error) if span.error else Status(StatusCode.OK),
        start_time=round(span.started_at.timestamp() * 1e9),
        end_time=round((span.ended_at or span.started_at).timestamp() * 1e9),
        instrumentation_scope=InstrumentationScope("crossdock"),
    )
