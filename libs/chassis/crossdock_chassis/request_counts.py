"""Counts a service's HTTP answers by route, and how long each took to begin."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Awaitable, Iterable
from itertools import accumulate
from time import perf_counter

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crossdock_proto import routes

_BOUNDS = (0.005, 0.025, 0.1, 0.25, 1.0, 5.0, 30.0)
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"})
_PROBES = ("/healthz", "/readyz")
_ROUTED = "crossdock.routed"
"""A list in the scope. Wrappers copy the scope, so the route that is found within comes out through this."""


class RequestCounts:
    """Labels are templates and never a caller's text, so no caller can add series."""

    def __init__(self, service: str) -> None:
        self._service = service
        # At zero too, or `increase` would miss the first error.
        self._classes = Counter(dict.fromkeys((2, 4, 5), 0))
        self._answers: Counter[tuple[str, int]] = Counter()
        self._buckets: defaultdict[str, list[int]] = defaultdict(lambda: [0] * (len(_BOUNDS) + 1))
        self._seconds: defaultdict[str, float] = defaultdict(float)

    @staticmethod
    def around_routes(app: ASGIApp) -> ASGIApp:
        def note(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
            scope.get(_ROUTED, []).append(scope)
            return app(scope, receive, send)

        return note

    def around_all(self, app: ASGIApp) -> ASGIApp:
        async def count(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] != "http" or scope["path"] in _PROBES:
                return await app(scope, receive, send)
            began, scope[_ROUTED] = perf_counter(), []

            def count_and_send(message: Message) -> Awaitable[None]:
                if message["type"] == "http.response.start":
                    self._count(scope, message["status"], perf_counter() - began)
                return send(message)

            try:
                return await app(scope, receive, count_and_send)
            finally:
                scope[_ROUTED].clear()  # It would be a cycle, left for the collector.

        return count

    def _count(self, scope: Scope, status: int, seconds: float) -> None:
        route = self._route(scope)
        self._classes[status // 100] += 1
        self._answers[route, status] += 1
        if b"wait=" not in scope["query_string"]:  # A long poll takes as long as it is asked to.
            self._buckets[route][bisect_left(_BOUNDS, seconds)] += 1
            self._seconds[route] += seconds

    def _route(self, scope: Scope) -> str:
        for routed in scope[_ROUTED]:
            if (route := routed.get("route")) and scope["method"] in _METHODS:
                return f"{scope['method']} {route.path}"
        if self._service == "gateway" and (owner := routes.owner(scope["path"])) != "gateway":
            return f"(for {owner})"
        return "(other)"

    async def collect(self) -> Iterable[Metric]:
        classes = CounterMetricFamily("crossdock_http_responses", "Answers, by class.", labels=["class"])
        for digit, count in self._classes.items():
            classes.add_metric([f"{digit}xx"], count)
        answers = CounterMetricFamily(
            "crossdock_http_requests", "Answers, by route and status.", labels=["route", "status"]
        )
        for (route, status), count in self._answers.items():
            answers.add_metric([route, str(status)], count)
        times = HistogramMetricFamily(
            "crossdock_http_request_duration_seconds",
            "From a request's arrival to the start of its answer. Long polls are left out.",
            labels=["route"],
        )
        for route, buckets in self._buckets.items():
            up_to = zip([*map(str, _BOUNDS), "+Inf"], accumulate(buckets), strict=True)
            times.add_metric([route], list(up_to), self._seconds[route])
        return classes, answers, times
