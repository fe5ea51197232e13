"""One pass of admission: what starts, what is preempted or withdrawn, and why the rest waits."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from crossdock_scheduler.policy import backfill, guarantees, sharing, victims
from crossdock_scheduler.policy.backfill import Reservation
from crossdock_scheduler.policy.ledger import Ledger, Room, add
from crossdock_scheduler.policy.plan import Hindrance, Lack, Place, Plan, Preempt, Stated, Withdraw
from crossdock_scheduler.policy.rules import Needs, Option, Rules
from crossdock_scheduler.policy.snapshot import Ask, Holding, Promise, Snapshot, Waiting
from crossdock_scheduler.policy.victims import Victim

MOST_A_PASS = 200
"""Of placements and preemptions, so that one transaction stays short."""

Routes = tuple[list[tuple[Needs, Option, list[Room]]], list[Hindrance]]


def decide(rules: Rules, snapshot: Snapshot, now: float) -> Plan:
    this = _Pass(rules, snapshot, now)
    this.keep_promises()  # 1. Room that was freed for a task goes to that task.
    this.spill_over()  # 2. A task that its cluster leaves pending moves on.
    this.serve_guarantees()  # 3. Teams get their guarantees, from borrowers if need be.
    this.share_the_rest()  # 4. What is left is shared by weight.
    return this.plan


def open_routes(rules: Rules, snapshot: Snapshot, ledger: Ledger, ask: Ask) -> Routes:
    """The targets that take such a task now, and why the others do not."""
    needs = rules.needs(ask)
    if isinstance(needs, str):
        return [], [Stated("setup", f"since the set-up changed, {needs}")]
    budget = rules.setup.teams[ask.team].budget
    if budget and needs.resources.gpu and snapshot.history.gpu_hours.get(ask.team, 0) >= budget.gpu_hours:
        words = f'team "{ask.team}" has spent its {budget.gpu_hours:g} GPU-hours for this {budget.period}'
        return [], [Stated("budget", words)]
    routes, shut = [], []
    for option in needs.options:
        cluster = option.target.cluster
        if closed := rules.closed(cluster, ask.nodes, snapshot.clusters):
            shut.append(Stated("cluster", closed))
        else:
            routes.append((needs, option, ledger.rooms(ask, cluster, needs.preemptible)))
    return routes, [*shut, *(Stated("volume", words) for words in needs.without_volumes)]


@dataclass(slots=True)
class _Try:
    """One task on one of its targets."""

    task: Waiting
    needs: Needs
    option: Option
    rooms: list[Room]

    @property
    def cluster(self) -> str:
        return self.option.target.cluster

    @property
    def can_yield(self) -> bool:
        return self.needs.preemptible and self.task.ask.requeue

    def lack(self) -> Lack | None:
        for room in self.rooms:
            if kind := room.short_of(self.option.amounts):
                return Lack(room, kind, self.option.amounts)
        return None

    def shortfalls(self) -> dict[Room, dict[str, float]]:
        return {room: lack for room in self.rooms if (lack := room.shortfall(self.option.amounts))}

    def expect(self, sign: int = 1) -> None:
        for room in self.rooms:
            add(room.due, self.option.amounts, sign)


class _Pass:
    def __init__(self, rules: Rules, snapshot: Snapshot, now: float) -> None:
        self.plan = Plan()
        self._rules = rules
        self._snapshot = snapshot
        self._now = now
        self._ledger = Ledger(rules, snapshot.holdings, now)
        self._chooser = victims.Chooser(rules, self._ledger, snapshot.holdings, now)
        self._promised = {each.task.task_id: each for each in snapshot.promises}
        self._served: set[str] = set()
        self._reservations: defaultdict[Room, list[Reservation]] = defaultdict(list)
        self._awaiting_guarantee: dict[tuple[str, str], Waiting] = {}
        """By team and leading kind: the first task that its guarantee could hold, but not beside what runs."""
        self._routes: dict[Ask, Routes] = {}

    def keep_promises(self) -> None:
        owed = []
        for promise in self._promised.values():
            for each in self._tries(promise.task) if promise.firm else ():
                if each.option.index == promise.target and not each.shortfalls():
                    each.expect()
                    owed.append(each)
        for each in owed:
            each.expect(-1)
            tries = sorted(self._tries(each.task), key=lambda other: other.option is not each.option)
            if not self._start([other for other in tries if other.option.index >= each.option.index]):
                self._put_next(each, firm=True)

    def spill_over(self) -> None:
        for holding in self._snapshot.holdings:
            if holding.node_at is None and holding.stop_by is None and self._is_stalled(holding):
                self._spill(holding)

    def serve_guarantees(self) -> None:
        lanes = self._snapshot.lanes.items()
        self._take_turns(
            [lane for ask, lane in lanes if self._rules.terms(ask.team).guaranteed], self._offer_guaranteed
        )

    def share_the_rest(self) -> None:
        self._take_turns(self._snapshot.lanes.values(), self._offer_spare)

    def _take_turns(self, lanes: Iterable[Sequence[Waiting]], offer: Callable[[Waiting], bool]) -> None:
        def offer_within_bounds(task: Waiting) -> bool:
            self.plan.cut_short |= len(self.plan.places) + len(self.plan.preemptions) >= MOST_A_PASS
            return not self.plan.cut_short and offer(task)

        for promise in self._promised.values():
            if promise.task.task_id not in self._served:
                offer_within_bounds(promise.task)
        sharing.take_turns(lanes, self._served, self._share, offer_within_bounds)
        if self.plan.cut_short:
            unserved = {
                task_id: each for task_id, each in self._promised.items() if task_id not in self._served
            }
            self.plan.promises = unserved | self.plan.promises

    def _offer_guaranteed(self, task: Waiting) -> bool:
        within = []
        for each in self._tries(task):
            if (beyond := self._beyond_guarantee(each)) == {}:
                within.append(each)
            elif beyond:
                key = task.ask.team, guarantees.leading_kind(each.option.amounts)
                self._awaiting_guarantee.setdefault(key, task)
        return bool(within) and self._serve(within)

    def _offer_spare(self, task: Waiting) -> bool:
        tries = self._tries(task)
        if tries and self._serve(tries):
            return True
        self.plan.waits[task.ask] = [*map(self._hindrance, tries), *self._routes[task.ask][1]]
        return False

    def _serve(self, tries: Sequence[_Try]) -> bool:
        """False if it has to wait its turn."""
        if self._start(tries) or self._follow_leavers(tries) or self._preempt(tries):
            return True
        self._reserve(tries)
        return False

    def _start(self, tries: Sequence[_Try]) -> bool:
        for each in tries:
            if not each.lack() and (each.can_yield or not self._delayed(each)):
                self._place(each)
                return True
        return False

    def _follow_leavers(self, tries: Sequence[_Try]) -> bool:
        for each in tries if self._ledger.stopping else ():
            if not each.shortfalls() and not self._delayed(each):
                self._put_next(each, firm=each.task.task_id in self._promised)
                return True
        return False

    def _preempt(self, tries: Sequence[_Try]) -> bool:
        if self._chooser.spent:
            return False
        outranked = self._chooser.outranked(tries[0].task)
        if not (outranked or self._rules.terms(tries[0].task.ask.team).guaranteed):
            return False
        choices = [
            (chosen, each) for each in tries for chosen in self._ways_to_clear(each, outranked) if chosen
        ]
        if not choices:
            return False
        chosen, each = min(choices, key=lambda choice: victims.cost(choice[0]))
        for victim in chosen:
            self._ledger.evict(victim.holding)
            self.plan.preemptions.append(Preempt(victim.holding, victim.ground, each.task))
        self._put_next(each, firm=True)
        return True

    def _ways_to_clear(self, each: _Try, outranked: list[Victim]) -> Iterator[list[Victim] | None]:
        task, amounts = each.task, each.option.amounts
        beyond = self._beyond_guarantee(each)
        may_reclaim = beyond is not None and (outranked or not beyond)
        borrowers = self._chooser.borrowers(task, each.cluster) if may_reclaim else []
        if not (outranked or borrowers):
            return
        shortfalls = each.shortfalls()
        for room, reservation in self._delayed(each):  # It frees all that it takes, and leaves them theirs.
            lack = shortfalls.setdefault(room, {})
            lack |= {
                kind: max(lack.get(kind, 0), amounts[kind]) for kind in reservation.kinds if kind in amounts
            }
        if outranked:
            yield self._chooser.choose(task, shortfalls, outranked)
        contested = shortfalls.get(each.rooms[-1], {})
        beyond = self._beyond_guarantee(each, list(contested))
        if borrowers and beyond is not None and (outranked or not beyond):
            own = shortfalls.setdefault(self._ledger.team(task.ask.team), {})
            own |= {kind: max(own.get(kind, 0), lack) for kind, lack in beyond.items()}
            yield self._chooser.choose(task, shortfalls, [*borrowers, *outranked])

    def _reserve(self, tries: Sequence[_Try]) -> None:
        """Where it will fit first, so that its other targets stay open. If no time limits tell, on all of them."""
        task = tries[0].task
        if task.task_id in self.plan.promises:
            return
        offers: dict[Room, tuple[Reservation, _Try]] = {}
        for each in tries:
            for room, lack in list(each.shortfalls().items())[:1]:
                if not any(kind in other.kinds for other in self._reservations[room] for kind in lack):
                    made = backfill.reserve(room, task, each.option.amounts, self._ledger.stopping, self._now)
                    offers.setdefault(room, (made, each))
        starts = {room: made.start for room, (made, _) in offers.items() if made.start is not None}
        for room in [min(starts, key=starts.__getitem__)] if starts else offers:
            made, each = offers[room]
            self._reservations[room].append(made)
            if room.sort == "capacity" and (
                task.task_id in self._promised or backfill.leaves_idle(room, made)
            ):
                self.plan.promises.setdefault(task.task_id, Promise(task, each.option.index, firm=False))

    def _place(self, each: _Try) -> None:
        task, amounts = each.task, each.option.amounts
        passed = [reservation.task for _, reservation in self._delayed(each)]
        awaiting = self._awaiting_guarantee.get((task.ask.team, guarantees.leading_kind(amounts)))
        if awaiting and each.can_yield and awaiting.task_id not in self._served and awaiting < task:
            passed.append(awaiting)
        for room in each.rooms:
            for reservation in self._reservations.get(room, ()):
                reservation.let_pass(amounts, self._ends_by(each))
        place = Place(task, each.needs, each.option, sorted({other.task_id for other in passed}))
        self._ledger.take(place.holding("", self._now))
        self._done_with(task)
        self.plan.places.append(place)

    def _put_next(self, each: _Try, firm: bool) -> None:
        each.expect()
        self._done_with(each.task)
        self.plan.next_up[each.task.task_id] = each.cluster
        if firm:
            self.plan.promises[each.task.task_id] = Promise(each.task, each.option.index, firm=True)

    def _done_with(self, task: Waiting) -> None:
        self._served.add(task.task_id)
        self.plan.promises.pop(task.task_id, None)

    def _is_stalled(self, holding: Holding) -> bool:
        queue = self._rules.setup.queues.get(holding.ask.queue)
        return queue is not None and self._now >= holding.placed_at + queue.spill_after

    def _spill(self, holding: Holding) -> None:
        """It moves only down the list, or it would lose its place in two busy clusters' queues by turns."""
        closed = self._rules.closed(holding.cluster, 1, self._snapshot.clusters)
        for each in self._tries(Waiting(-holding.priority, holding.placed_at, holding.task_id, holding.ask)):
            if each.option.index > holding.target or closed:
                shared = self._ledger.rooms_of(holding)
                if all(
                    room in shared and lack <= holding.amounts.get(kind, 0)
                    for room, lacks in each.shortfalls().items()
                    for kind, lack in lacks.items()
                ):
                    self._ledger.evict(holding)
                    self._put_next(each, firm=True)
                    self.plan.withdrawals.append(Withdraw(holding, each.cluster))
                    return

    def _tries(self, task: Waiting) -> list[_Try]:
        if task.ask not in self._routes:
            self._routes[task.ask] = open_routes(self._rules, self._snapshot, self._ledger, task.ask)
        return [_Try(task, *route) for route in self._routes[task.ask][0]]

    def _delayed(self, each: _Try) -> list[tuple[Room, Reservation]]:
        """The reservations whose tasks would start later if this one started and stayed."""
        task = each.task
        return [
            (room, reservation)
            for room in each.rooms
            for reservation in self._reservations.get(room, ())
            if reservation.task.task_id not in self._served
            and reservation.task.task_id != task.task_id
            and not (reservation.task.ask.team == task.ask.team and reservation.task.priority < task.priority)
            and reservation.is_delayed_by(each.option.amounts, self._ends_by(each))
        ]

    def _hindrance(self, each: _Try) -> Hindrance:
        if lack := each.lack():
            return lack
        room = self._delayed(each)[0][0]
        where = f'on cluster "{room.owner}"' if room.sort == "capacity" else "within the same limit"
        return Stated(room.sort, f"a larger task is first in line for the room {where}", room.holdings)

    def _beyond_guarantee(self, each: _Try, contested: Sequence[str] = ()) -> dict[str, float] | None:
        team = each.task.ask.team
        guaranteed = self._rules.terms(team).guaranteed
        return guarantees.excess(guaranteed, self._ledger.team(team).due, each.option.amounts, contested)

    def _ends_by(self, each: _Try) -> float | None:
        return each.needs.time_limit and self._now + each.needs.time_limit

    def _share(self, ask: Ask) -> sharing.Share:
        needs = self._rules.needs(ask)
        kind = "cpu" if isinstance(needs, str) or not needs.resources.gpu else "gpu"
        return sharing.share(self._rules, self._ledger, self._snapshot.history, ask.team, kind)
