"""A span for each request that begins a journey."""

import re
from collections.abc import Awaitable

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crossdock_chassis.dependencies import valid_traceparent
from crossdock_chassis.telemetry import Telemetry
from crossdock_proto.base import now
from crossdock_proto.routes import API
from crossdock_proto.traces import Span

_BEGINNINGS = re.compile(
    rf"{API}/(?:tasks|pipelines|sweeps|workbenches|(?:tasks|pipelines)(/[^/]+/)(?:enqueue|clone|local-runs|rerun))"
)


class Tracing:
    def __init__(self, front_door: ASGIApp, telemetry: Telemetry) -> None:
        self._front_door = front_door
        self._telemetry = telemetry

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or not (found := _BEGINNINGS.fullmatch(path := scope["path"])):
            return await self._front_door(scope, receive, send)
        route = f"{path[: found.start(1)]}/{{id}}/{path[found.end(1) :]}" if found[1] else path
        parent = valid_traceparent(Headers(scope=scope).get("traceparent"))
        span = Span.begin(f"POST {route}", parent=parent, service="gateway", team="", at=now())
        # A caller's own parent goes on as it is: journeys hold together by their stored spans, and this is not one.
        if parent is None:
            headers = [pair for pair in scope["headers"] if pair[0] != b"traceparent"]
            scope = {**scope, "headers": [*headers, (b"traceparent", span.traceparent.encode())]}

        def note_and_send(message: Message) -> Awaitable[None]:
            # A stranger's requests make no spans.
            if message["type"] == "http.response.start" and (status := message["status"]) != 401:
                span.attributes["status"] = str(status)
                self._telemetry.export(span.ended(now(), f"answered {status}" if status >= 500 else None))
            return send(message)

        return await self._front_door(scope, receive, note_and_send)
