"""What a user could start on a queue just now, counted against the same bounds as admission."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from crossdock_proto.setup import FreeRoom, QueueRoom
from crossdock_scheduler.policy import admission
from crossdock_scheduler.policy.ledger import Ledger, Room
from crossdock_scheduler.policy.plan import Hindrance, Lack
from crossdock_scheduler.policy.rules import Rules
from crossdock_scheduler.policy.snapshot import ROUNDING, Amounts, Ask, Snapshot, Waiting

Way = tuple[Amounts, Sequence[Room]]
"""What one unit takes on a target, and all that it counts against there."""


class Survey:
    """Of the room that is held. The snapshot's waiting tasks are not looked at."""

    def __init__(self, rules: Rules, snapshot: Snapshot, now: float) -> None:
        self._rules = rules
        self._snapshot = snapshot
        self._now = now
        self._ledger = Ledger(rules, snapshot.holdings, now)

    def of_queue(self, team: str, user: str, queue: str) -> QueueRoom:
        ask = Ask(team, user, queue)
        whole = self._free(ask)
        names = list(dict.fromkeys(target.cluster for target in self._rules.setup.queues[queue].targets))
        each = {name: self._free(ask._replace(cluster=name)) if names[1:] else whole for name in names}
        return QueueRoom(**dict(whole), by_cluster=each, preempts=whole.tasks == 0 and self._preempts(ask))

    def _free(self, ask: Ask) -> FreeRoom:
        ways, shut = self._ways(ask)
        tasks = _fill(ways, whole=True)
        lacks = [_lack(*way) for way in ways]
        with_gpu = (
            ways if any("gpu" in amounts for amounts, _ in ways) else self._ways(ask._replace(gpu=1))[0]
        )
        gpu_ways = [
            ({kind: 1 for kind in taken if kind.startswith("gpu")}, rooms) for taken, rooms in with_gpu
        ]
        cpu, memory = (_fill([({kind: 1}, rooms) for _, rooms in ways]) for kind in ("cpu", "memory"))
        return FreeRoom(
            tasks=None if tasks is None else int(tasks),
            gpu=_fill(gpu_ways) or 0,
            cpu=cpu,
            memory=None if memory is None else int(memory),
            reason=self._reason(ask, [*filter(None, lacks), *shut]) if tasks == 0 else None,
        )

    def _ways(self, ask: Ask) -> tuple[list[Way], list[Hindrance]]:
        routes, shut = admission.open_routes(self._rules, self._snapshot, self._ledger, ask)
        return [(option.amounts, rooms) for _, option, rooms in routes], shut

    def _reason(self, ask: Ask, hindrances: Iterable[Hindrance]) -> str:
        needs = self._rules.needs(ask)
        return (
            needs if isinstance(needs, str) else "; ".join(dict.fromkeys(each.words for each in hindrances))
        )

    def _preempts(self, ask: Ask) -> bool:
        """Who would give way is a long rule, so admission itself is asked."""
        if not self._rules.terms(ask.team).guaranteed:
            return False
        alone = replace(self._snapshot, lanes={ask: [Waiting(0, self._now, "", ask)]}, promises=())
        return bool(admission.decide(self._rules, alone, self._now).preemptions)


def _lack(amounts: Amounts, rooms: Sequence[Room]) -> Lack | None:
    return next((Lack(room, kind, amounts) for room in rooms if (kind := room.short_of(amounts))), None)


def _fill(ways: Iterable[Way], whole: bool = False) -> float | None:
    """How many units fit, taking the targets in order. They may share a bound. None if nothing bounds them."""
    used: defaultdict[Room, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    total = 0.0
    for amounts, rooms in ways:
        fits = [
            (room.free(kind) - used[room][kind] + ROUNDING * whole) / amount
            for room in rooms
            for kind, amount in amounts.items()
            if kind in room.bound
        ]
        if not fits:
            return None
        units = max(0, math.floor(min(fits)) if whole else min(fits))
        total += units
        for room in rooms:
            for kind, amount in amounts.items():
                used[room][kind] += units * amount
    return round(total, 6)
