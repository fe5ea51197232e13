"""The endpoints and their replicas as this router finds them: how healthy, and how busy."""

import asyncio
from collections.abc import Collection, Container, Iterator
from enum import IntEnum

from crossdock_chassis.loops import Alarm
from crossdock_inference_router.connections import Connections
from crossdock_inference_router.mirror import Mirror
from crossdock_proto.routing import Route, Upstream


class Health(IntEnum):
    GOOD = 0
    DOUBTFUL = 1
    """Not checked yet, too busy to answer a check, failing it, or just now losing a request."""
    DOWN = 2
    """It takes no connection."""


class Slot:
    """One replica."""

    def __init__(self, upstream: Upstream, lane: "Lane") -> None:
        self.upstream = upstream
        self.lane = lane
        self.connections = Connections(upstream.address, upstream.tls)
        self.host = str(upstream.address)
        self.health = Health.DOUBTFUL
        self.check_now = Alarm()
        self.in_flight = 0
        self.taken = 0
        """The number of the last request that it got."""
        self.takes_usage_option = True

    def suspect(self, health: Health) -> None:
        self.health = max(self.health, health)
        self.connections.close_idle()
        self.check_now.ring()


class Lane:
    """One endpoint."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self.deleted = False
        self.slots: list[Slot] = []
        self.held = 0
        self.changed = asyncio.Event()
        """Set and replaced whenever a held request might now get a replica or a refusal."""
        self._picks = 0

    def pick(self, model: str, avoid: Container[Slot] = (), worst: Health = Health.DOWN) -> Slot | None:
        """Of the healthiest replicas the one with the fewest in flight; among equals, each in turn.

        The request counts on it from this moment, so that no report can call it drained while one is on its way.
        """
        best, best_rank = None, None
        for slot in self.slots:
            upstream = slot.upstream
            if upstream.draining or slot.health > worst or slot in avoid:
                continue
            if model == self.route.name or model in upstream.adapters:
                rank = (slot.health, slot.in_flight, slot.taken)
                if best_rank is None or rank < best_rank:
                    best, best_rank = slot, rank
        if best is not None:
            self._picks += 1
            best.taken = self._picks
            best.in_flight += 1
        return best

    def wake(self) -> None:
        changed, self.changed = self.changed, asyncio.Event()
        changed.set()


class Pool:
    def __init__(self, routes: Mirror[Route]) -> None:
        self.lanes: dict[str, Lane] = {}
        self.models: dict[str, dict[str, Lane]] = {}
        """By team, then by an endpoint's or an adapter's name."""
        self.leaving: dict[str, Lane] = {}
        """Deleted endpoints with requests still in flight, which go on."""
        self.slots_changed = Alarm()
        self.report_now = Alarm()
        self._routes = routes
        routes.follow(self._follow)

    def slots(self) -> Iterator[Slot]:
        return (slot for lane in (self.leaving | self.lanes).values() for slot in lane.slots)

    def busy(self) -> dict[str, tuple[int, int]]:
        """The requests on replicas and those that are held, by endpoint."""
        return {
            endpoint_id: (sum(slot.in_flight for slot in lane.slots), lane.held)
            for endpoint_id, lane in self.lanes.items()
        }

    def free(self, slot: Slot) -> None:
        """Once for each pick."""
        slot.in_flight -= 1
        if slot.in_flight:
            return
        if slot.upstream.draining:
            self.report_now.ring()
        if slot.lane.deleted:
            self._let_go(slot.lane)

    def _follow(self, endpoint_ids: Collection[str]) -> None:
        # All names go before any comes, since one can pass from an endpoint to another in a single change.
        for lane in filter(None, map(self.lanes.get, endpoint_ids)):
            names = self.models[lane.route.team]
            for name in (lane.route.name, *lane.route.adapters):
                if names.get(name) is lane:
                    del names[name]
        for endpoint_id in endpoint_ids:
            route, known = self._routes.items.get(endpoint_id), self.lanes.get(endpoint_id)
            # Whoever makes an endpoint chooses its id, so a deleted one's can come back as another team's.
            if known and (route is None or route.team != known.route.team):
                self._retire(known)
            if route:
                lane = self.lanes.setdefault(endpoint_id, Lane(route))
                lane.route = route
                self.models.setdefault(route.team, {}).update(
                    dict.fromkeys((route.name, *route.adapters), lane)
                )
                self._place(lane, route.upstreams)
        self.slots_changed.ring()

    def _retire(self, lane: Lane) -> None:
        lane.deleted = True
        self.leaving[lane.route.id] = self.lanes.pop(lane.route.id)
        self._place(lane, [slot.upstream.model_copy(update={"draining": True}) for slot in lane.slots])
        self._let_go(lane)

    def _let_go(self, lane: Lane) -> None:
        if not any(slot.in_flight for slot in lane.slots):
            self.leaving.pop(lane.route.id, None)
            self._place(lane, [])
            self.slots_changed.ring()

    def _place(self, lane: Lane, upstreams: list[Upstream]) -> None:
        known = {(slot.upstream.task_id, slot.host, slot.upstream.tls): slot for slot in lane.slots}
        lane.slots = []
        for upstream in upstreams:
            slot = known.pop((upstream.task_id, str(upstream.address), upstream.tls), None) or Slot(
                upstream, lane
            )
            slot.upstream = upstream
            lane.slots.append(slot)
            if upstream.draining:
                self.report_now.ring()
        for slot in known.values():
            slot.connections.parted = True
            slot.connections.close_idle()
        lane.wake()
