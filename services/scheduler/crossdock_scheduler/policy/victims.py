"""Which attempts to preempt, so that a waiting task fits and the least work is lost."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from crossdock_scheduler.policy import guarantees
from crossdock_scheduler.policy.ledger import Ledger, Room, add
from crossdock_scheduler.policy.rules import Rules
from crossdock_scheduler.policy.snapshot import ROUNDING, Amounts, Holding, Waiting

Ground = Literal["borrowed", "backfill", "priority"]
Shortfalls = Mapping[Room, Amounts]
Rank = tuple[bool, int, bool]

_MOST_WEIGHED = 50_000
"""Candidates in one pass, so that it stays short. Tasks whose turn comes later preempt nobody in it."""


class Victim(NamedTuple):
    holding: Holding
    ground: Ground
    unsaved: float
    """Seconds of work since its last checkpoint."""

    @property
    def rank(self) -> Rank:
        """A team gives up its own tasks last, the least important first. Then come last those that would fail."""
        own = self.ground == "priority"
        return own, self.holding.priority if own else 0, not self.holding.ask.requeue

    @property
    def loss(self) -> float:
        return self.unsaved * self.holding.amounts[guarantees.leading_kind(self.holding.amounts)]


def cost(victims: Sequence[Victim]) -> tuple[Rank, float, int]:
    return max(each.rank for each in victims), sum(each.loss for each in victims), len(victims)


class Chooser:
    """For one pass. It changes nothing in the ledger."""

    def __init__(self, rules: Rules, ledger: Ledger, holdings: Iterable[Holding], now: float) -> None:
        self._rules = rules
        self._ledger = ledger
        self._now = now
        self._by_team: dict[str, list[Holding]] = {}
        self._by_cluster: dict[str, list[Holding]] = {}
        self._passers: dict[str, list[Holding]] = {}
        self._borrowers: dict[tuple[str, ...], list[Holding]] = {}
        self._weighed = 0
        for holding in holdings:
            if holding.preemptible and holding.stop_by is None:
                self._by_team.setdefault(holding.ask.team, []).append(holding)
                self._by_cluster.setdefault(holding.cluster, []).append(holding)
                for task_id in holding.passed:
                    self._passers.setdefault(task_id, []).append(holding)

    @property
    def spent(self) -> bool:
        return self._weighed > _MOST_WEIGHED

    def outranked(self, task: Waiting) -> list[Victim]:
        """Those that passed it, and its own team's of a lower priority."""
        passers, own = self._passers.get(task.task_id, ()), self._by_team.get(task.ask.team, ())
        if not (passers or own):
            return []
        lower = [
            each
            for each in own
            if task.ask.outranks and each.priority < task.priority and task.task_id not in each.passed
        ]
        return [*self._victims(passers, "backfill"), *self._victims(lower, "priority")]

    def borrowers(self, task: Waiting, cluster: str) -> list[Victim]:
        """Other teams' that may lie beyond their guarantees. `choose` makes sure."""
        guaranteed = self._rules.terms(task.ask.team).guaranteed
        key = cluster, *(kind for kind in guarantees.BESIDE_GPUS if kind in guaranteed)
        if key not in self._borrowers:
            self._borrowers[key] = [
                each
                for each in self._by_cluster.get(cluster, ())
                if self._borrows(each, {}, each.amounts, key[1:])
            ]
        others = (
            each
            for each in self._borrowers[key]
            if each.ask.team != task.ask.team and task.task_id not in each.passed
        )
        return self._victims(others, "borrowed")

    def choose(
        self, task: Waiting, shortfalls: Shortfalls, candidates: Sequence[Victim]
    ) -> list[Victim] | None:
        """The best set is a knapsack problem. This takes the better of two greedy answers."""
        orders: list[Callable[[Victim], tuple[object, ...]]] = [
            lambda each: (each.rank, each.loss, each.holding.amounts.get("gpu", 0), -each.holding.placed_at),
            lambda each: (each.rank, each.unsaved, -each.holding.placed_at),
        ]
        found = [self._greedily(task, shortfalls, sorted(candidates, key=order)) for order in orders]
        return min(filter(None, found), key=cost, default=None)

    def _greedily(self, task: Waiting, shortfalls: Shortfalls, candidates: Iterable[Victim]) -> list[Victim]:
        lacking = {room: dict(lack) for room, lack in shortfalls.items()}
        contested = {kind for room, lack in shortfalls.items() if room.sort == "capacity" for kind in lack}
        guaranteed = self._rules.terms(task.ask.team).guaranteed
        claim = guarantees.claimed(guaranteed, contested) if task.ask.outranks else []
        taken: dict[str, dict[str, float]] = {}
        chosen = []
        for victim in candidates:
            holding, team = victim.holding, victim.holding.ask.team
            if not self._is_wanted(holding, lacking):
                continue
            if team != task.ask.team and not self._borrows(holding, taken.get(team, {}), contested, claim):
                continue
            add(taken.setdefault(team, {}), holding.amounts)
            chosen.append(victim)
            self._count(holding, lacking, -1)
            if _met(lacking):
                return self._spare_some(chosen, lacking)
        return []

    def _spare_some(self, chosen: list[Victim], lacking: dict[Room, dict[str, float]]) -> list[Victim]:
        """A large victim late in the order can make the small ones before it needless."""
        kept = []
        for victim in reversed(chosen):
            self._count(victim.holding, lacking, 1)
            if not _met(lacking):
                self._count(victim.holding, lacking, -1)
                kept.append(victim)
        return kept

    def _is_wanted(self, holding: Holding, lacking: Shortfalls) -> bool:
        return any(
            lack > ROUNDING and kind in holding.amounts
            for room in self._ledger.rooms_of(holding)
            for kind, lack in lacking.get(room, {}).items()
        )

    def _count(self, holding: Holding, lacking: dict[Room, dict[str, float]], sign: int) -> None:
        for room in self._ledger.rooms_of(holding):
            for kind in lacking.get(room, ()):
                lacking[room][kind] += sign * holding.amounts.get(kind, 0)

    def _borrows(
        self, holding: Holding, taken: Amounts, contested: Collection[str], claim: Collection[str]
    ) -> bool:
        team = holding.ask.team
        use = dict(self._ledger.team(team).due)
        add(use, taken, -1)
        return guarantees.borrows(self._rules.terms(team).guaranteed, use, holding.amounts, contested, claim)

    def _victims(self, holdings: Iterable[Holding], ground: Ground) -> list[Victim]:
        found = [
            Victim(each, ground, 0 if each.saved_at is None else max(0, self._now - each.saved_at))
            for each in holdings
            if each not in self._ledger.stopping
        ]
        self._weighed += len(found)
        return found


def _met(lacking: Shortfalls) -> bool:
    return all(lack <= ROUNDING for kinds in lacking.values() for lack in kinds.values())
