"""How much of each bound is taken, while one pass hands out room."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from crossdock_proto.resources import describe_amount
from crossdock_scheduler.policy.rules import Rules
from crossdock_scheduler.policy.snapshot import ROUNDING, Amounts, Ask, Holding

Bound = Literal["capacity", "limit", "user_limit", "guarantee"]

_FULL = {
    "capacity": 'cluster "{owner}" has no room for {need} within its capacity of {bound}',
    "limit": 'team "{owner}" has no room for {need} within its limit of {bound}',
    "user_limit": "{owner} has no room for {need} within each user's limit of {bound}",
    "guarantee": 'it cannot be preempted, and team "{owner}" has no room for {need} more of such tasks '
    "within its guarantee of {bound}",
}


def add(sums: dict[str, float], amounts: Amounts, sign: int = 1) -> None:
    for kind, amount in amounts.items():
        sums[kind] = sums.get(kind, 0) + sign * amount


@dataclass(slots=True, eq=False)
class Room:
    """A cluster's capacity, a team's or user's limit, or the guarantee that holds tasks that cannot be preempted."""

    sort: Bound
    owner: str
    bound: Amounts
    holdings: list[Holding] = field(default_factory=list)
    held: dict[str, float] = field(default_factory=dict)
    due: dict[str, float] = field(default_factory=dict)
    """What will be held once those that are leaving have gone and those that were promised room have it."""

    def free(self, kind: str) -> float:
        """Of a kind that it bounds. Below zero once a bound was lowered under what is held."""
        return self.bound[kind] - max(self.held.get(kind, 0), self.due.get(kind, 0))

    def short_of(self, amounts: Amounts) -> str | None:
        """A kind for which a task cannot start now."""
        for kind, amount in amounts.items():
            if kind in self.bound:
                taken = max(self.held.get(kind, 0), self.due.get(kind, 0))
                if taken + amount > self.bound[kind] + ROUNDING:
                    return kind
        return None

    def shortfall(self, amounts: Amounts) -> dict[str, float]:
        """What must go for it to fit, besides what is leaving already."""
        return {
            kind: lack
            for kind, bound in self.bound.items()
            if kind in amounts and (lack := self.due.get(kind, 0) + amounts[kind] - bound) > ROUNDING
        }

    def describe_lack(self, kind: str, amounts: Amounts) -> str:
        need, bound = describe_amount(kind, amounts[kind]), describe_amount(kind, self.bound[kind])
        return _FULL[self.sort].format(owner=self.owner, need=need, bound=bound)


class Ledger:
    """Derived from the attempts that hold room, anew for each pass."""

    def __init__(self, rules: Rules, holdings: Iterable[Holding], now: float) -> None:
        self._rules = rules
        self._rooms: dict[tuple[str, ...], Room] = {}
        self.stopping: set[Holding] = set()
        """Those that were told to stop, and so cannot be preempted."""
        for holding in holdings:
            leaving = holding.leaving(now)
            if holding.stop_by is not None:
                self.stopping.add(holding)
            for room in self.rooms_of(holding):
                room.holdings.append(holding)
                add(room.held, holding.amounts)
                if not leaving:
                    add(room.due, holding.amounts)

    def team(self, team: str) -> Room:
        return self._room("limit", team, self._rules.terms(team).limit)

    def cluster(self, cluster: str) -> Room:
        return self._room("capacity", cluster, self._rules.capacities.get(cluster, {}))

    def rooms(self, ask: Ask, cluster: str, preemptible: bool) -> list[Room]:
        """All that such a task counts against, from the narrowest to its cluster."""
        terms, rooms = self._rules.terms(ask.team), [self.team(ask.team), self.cluster(cluster)]
        if not preemptible:
            rooms.insert(0, self._room("guarantee", ask.team, terms.guaranteed))
        if terms.user_limit:
            rooms.insert(0, self._room("user_limit", ask.user, terms.user_limit, ask.team))
        return rooms

    def rooms_of(self, holding: Holding) -> list[Room]:
        return self.rooms(holding.ask, holding.cluster, holding.preemptible)

    def take(self, holding: Holding) -> None:
        for room in self.rooms_of(holding):
            room.holdings.append(holding)
            add(room.held, holding.amounts)
            add(room.due, holding.amounts)

    def evict(self, holding: Holding) -> None:
        self.stopping.add(holding)
        for room in self.rooms_of(holding):
            add(room.due, holding.amounts, -1)

    def _room(self, sort: Bound, owner: str, bound: Amounts, within: str = "") -> Room:
        if (room := self._rooms.get((sort, owner, within))) is None:
            room = self._rooms[sort, owner, within] = Room(sort, owner, bound)
        return room
