"""When a waiting task will start, if each task runs to its time limit and no other arrives."""

from dataclasses import replace

from crossdock_scheduler.policy.admission import decide
from crossdock_scheduler.policy.plan import Plan
from crossdock_scheduler.policy.rules import Rules
from crossdock_scheduler.policy.snapshot import Holding, Snapshot

_MOST_WORK = 50_000
"""Lanes and holdings looked at, over all passes: about a second."""


def start_of(rules: Rules, snapshot: Snapshot, task_id: str, now: float) -> float | None:
    """Plays admission forward from one end of an attempt to the next. None if that does not get there."""
    work = 0
    while work < _MOST_WORK:
        work += len(snapshot.lanes) + len(snapshot.holdings) + 10
        plan = decide(rules, snapshot, now)
        if any(place.task.task_id == task_id for place in plan.places):
            return now
        snapshot = _carried_out(rules, snapshot, plan, now)
        if not (plan.places or plan.preemptions):
            ends = {each: end for each in snapshot.holdings if (end := each.ends_by(now)) is not None}
            if not ends:
                return None
            now = min(ends.values())
            staying = [each for each in snapshot.holdings if each not in ends or ends[each] > now]
            snapshot = replace(snapshot, holdings=staying)
    return None


def _carried_out(rules: Rules, snapshot: Snapshot, plan: Plan, now: float) -> Snapshot:
    """Victims are not put back in line, and no cluster keeps a task pending."""
    victims = {each.holding for each in plan.preemptions}
    holdings = [*snapshot.holdings, *(place.holding("", now) for place in plan.places)]
    lanes = dict(snapshot.lanes)
    for place in plan.places:
        lanes[place.task.ask] = [task for task in lanes[place.task.ask] if task != place.task]
    moved = {each.holding.task_id for each in plan.withdrawals}
    return replace(
        snapshot,
        lanes={ask: lane for ask, lane in lanes.items() if lane},
        holdings=[_later(rules, each, each in victims, now) for each in holdings],
        promises=[each for task_id, each in plan.promises.items() if task_id not in moved],
    )


def _later(rules: Rules, holding: Holding, preempted: bool, now: float) -> Holding:
    if preempted:
        queue = rules.setup.queues.get(holding.ask.queue)
        return replace(holding, stop_by=now + (queue.grace if queue and holding.node_at is not None else 0))
    return replace(holding, node_at=now) if holding.node_at is None else holding
