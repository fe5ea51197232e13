"""Keeps a request waiting while its endpoint has no replica for it."""

import asyncio
import time
from contextlib import suppress

from crossdock_chassis.problems import Unavailable
from crossdock_inference_router.errors import NO_RETRY, ApiError
from crossdock_inference_router.load import Reporter
from crossdock_inference_router.mirror import Mirror
from crossdock_inference_router.pool import Health, Lane, Pool, Slot
from crossdock_inference_router.room import Room
from crossdock_inference_router.settings import RouterSettings
from crossdock_proto.resources import describe_duration
from crossdock_proto.routing import Route

_RETRY_AFTER = {"Retry-After": "5"}
_REFRESH_PATIENCE = 1.0


def stopping() -> ApiError:
    return ApiError(503, "router_stopping", "this router is stopping. Try again.")


class Holder:
    def __init__(
        self, routes: Mirror[Route], pool: Pool, reporter: Reporter, settings: RouterSettings
    ) -> None:
        self._routes = routes
        self._pool = pool
        self._reporter = reporter
        self._most_requests = settings.hold_limit
        self._room = Room(settings.body_memory // 2)
        self._closed = False

    async def wait(self, lane: Lane, model: str, size: int, since: float) -> Slot:
        """A replica, picked for the request. Raises `ApiError`."""
        if not lane.held:
            self._pool.report_now.ring()
        if self._refusal(lane, model, since) and not (self._closed or self._reporter.manager_down):
            with suppress(Unavailable, TimeoutError):  # Our copy may be behind.
                async with asyncio.timeout(_REFRESH_PATIENCE):
                    await self._routes.refresh()
        while not (slot := lane.pick(model, worst=Health.DOUBTFUL)):
            if refusal := self._refusal(lane, model, since):
                raise refusal
            if lane.held >= self._most_requests:
                raise _full(lane, f"no more than {self._most_requests:,} requests may wait for one")
            if not self._room.take(lane.route.team, size):
                raise _full(lane, f"the team has used its share of the {self._room} for requests that wait")
            lane.held += 1
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(since + lane.route.hold_timeout - time.monotonic()):
                        await lane.changed.wait()
            finally:
                lane.held -= 1
                self._room.give_back(lane.route.team, size)
        return slot

    def close(self) -> None:
        """Send the held away now: a replica takes longer to start than a router to stop."""
        self._closed = True
        for lane in self._pool.lanes.values():
            lane.wake()

    def _refusal(self, lane: Lane, model: str, since: float) -> ApiError | None:
        route = lane.route
        if lane.deleted or (model != route.name and model not in route.adapters):
            return ApiError(404, "model_not_found", f'the model "{model}" is no longer served', param="model")
        if self._closed:
            return stopping()
        if route.refusal:
            refusal = _no_replica(lane, "endpoint_unavailable", f"cannot answer: {route.refusal.rstrip('.')}")
            refusal.headers |= NO_RETRY
            return refusal
        if self._reporter.manager_down:
            return _no_replica(
                lane, "no_replica", "has no replica, and serving-manager is not there to start one"
            )
        if time.monotonic() >= since + route.hold_timeout:
            waited = f" after {describe_duration(route.hold_timeout)}" if route.hold_timeout else ""
            return _no_replica(lane, "no_replica", f"has no replica that answers{waited}")
        return None


def _full(lane: Lane, why: str) -> ApiError:
    return _no_replica(lane, "hold_full", f"has no replica yet, and {why}")


def _no_replica(lane: Lane, code: str, problem: str) -> ApiError:
    name = lane.route.name
    message = f'the endpoint "{name}" {problem}. See `crossdock endpoint show {name}`.'
    return ApiError(503, code, message, headers=_RETRY_AFTER)
