"""How a large task keeps the room that gathers for it, and which small ones may use that meanwhile."""

from collections.abc import Collection
from dataclasses import dataclass

from crossdock_scheduler.policy.ledger import Room, add
from crossdock_scheduler.policy.snapshot import ROUNDING, Amounts, Holding, Waiting


@dataclass(slots=True)
class Reservation:
    task: Waiting
    kinds: Collection[str]
    """Those that it lacks."""
    start: float | None
    """When it will fit, if the time limits tell."""
    spare: dict[str, float]
    """What it will leave over then. With no known start, what is free beyond its needs now."""

    def is_delayed_by(self, amounts: Amounts, ends_by: float | None) -> bool:
        return not self._ends_first(ends_by) and any(
            amount > self.spare[kind] + ROUNDING for kind, amount in amounts.items() if kind in self.spare
        )

    def let_pass(self, amounts: Amounts, ends_by: float | None) -> None:
        if not self._ends_first(ends_by):
            for kind in amounts.keys() & self.spare.keys():
                self.spare[kind] -= amounts[kind]

    def _ends_first(self, ends_by: float | None) -> bool:
        return self.start is not None and ends_by is not None and ends_by <= self.start


def reserve(
    room: Room, task: Waiting, amounts: Amounts, stopping: Collection[Holding], now: float
) -> Reservation:
    """Those that passed the task will yield to it, so they do not put off its start."""
    kinds = room.shortfall(amounts).keys()
    spare = {
        kind: room.bound[kind] - room.due.get(kind, 0) - amounts[kind] for kind in amounts.keys() & room.bound
    }
    ends = [
        (end, holding.amounts)
        for holding in room.holdings
        if holding not in stopping
        and (end := now if task.task_id in holding.passed else holding.ends_by(now)) is not None
    ]
    later = dict(spare)
    for end, freed in sorted(ends, key=lambda each: each[0]):
        add(later, freed)
        if all(later[kind] >= -ROUNDING for kind in spare):
            return Reservation(task, kinds, end, {kind: later[kind] for kind in spare})
    return Reservation(task, kinds, None, spare)


def leaves_idle(room: Room, reservation: Reservation) -> bool:
    """Whether some of what it lacks is free, which a smaller task could take."""
    return all(room.bound[kind] - room.due.get(kind, 0) > ROUNDING for kind in reservation.kinds)
