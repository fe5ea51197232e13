"""Carries out admission's plans in memory, with a clock of its own."""

from collections import Counter
from dataclasses import replace
from itertools import count

from crossdock_proto.setup import Setup
from crossdock_scheduler.policy.admission import decide
from crossdock_scheduler.policy.forecast import start_of
from crossdock_scheduler.policy.rules import Rules
from crossdock_scheduler.policy.snapshot import MOST_BOUNCES, Ask, ClusterState, History, Snapshot, Waiting


def setup_of(clusters, teams, **queue):
    """Each cluster has a queue of its name, and `any` tries them all in order. Every team has every queue."""
    queues = {name: {"targets": [{"cluster": name}]} | queue for name in clusters}
    queues["any"] = {"targets": [{"cluster": name} for name in clusters]} | queue
    return {
        "clusters": {name: {"kind": "host", "capacity": capacity} for name, capacity in clusters.items()},
        "queues": queues,
        "teams": {name: {"queues": list(queues)} | terms for name, terms in teams.items()},
    }


class World:
    def __init__(self, setup):
        self.apply(setup)
        self.now = 0.0
        self.tasks, self.queued, self.holdings = {}, {}, []
        self.promises, self.history = [], History()
        self.clusters = {name: ClusterState(most_nodes=100) for name in self.rules.capacities}
        self.stalled = set()
        """Clusters that leave their jobs pending."""
        self._numbers, self._bounces = count(), Counter()

    def apply(self, setup):
        self.rules = Rules(Setup.model_validate(setup))

    def submit(self, team, gpu=1, queue="any", priority=0, user="ada", **ask):
        number, ask = next(self._numbers), Ask(team, user, queue, gpu=gpu, **ask)
        self.rules.check(ask)
        task = Waiting(-priority, number, f"{team}-{number}", ask)
        self.tasks[task.task_id] = self.queued[task.task_id] = task
        return task.task_id

    def start(self, team, *args, **ask):
        task_id = self.submit(team, *args, **ask)
        self.admit()
        assert self.cluster_of(task_id), self.reason(task_id)
        return task_id

    @property
    def snapshot(self):
        lanes = {}
        for task in sorted(self.queued.values()):
            lanes.setdefault(task.ask, []).append(task)
        promises = [each for each in self.promises if each.task.task_id in self.queued]
        return Snapshot(
            lanes, [replace(each) for each in self.holdings], promises, self.clusters, self.history
        )

    def admit(self):
        self.plan = plan = decide(self.rules, self.snapshot, self.now)
        self.promises = list(plan.promises.values())
        for place in plan.places:
            del self.queued[place.task.task_id]
            holding = place.holding(f"attempt-{next(self._numbers)}", self.now)
            if holding.cluster not in self.stalled:
                holding.node_at = holding.saved_at = self.now
            self.holdings.append(holding)
        for each in plan.preemptions:
            self._own(each.holding).stop_by = self.now + 120
            task = self.tasks[each.holding.task_id]
            self._bounces[task.task_id] += 1
            if self._bounces[task.task_id] >= MOST_BOUNCES:
                self.tasks[task.task_id] = task._replace(ask=task.ask._replace(outranks=False))
        for each in plan.withdrawals:
            self._own(each.holding).stop_by = self.now
            self.queued[each.holding.task_id] = self.tasks[each.holding.task_id]
        return plan

    def release(self, holding, requeue=False):
        self.holdings.remove(holding)
        if requeue and not self.holding(holding.task_id):
            self.queued[holding.task_id] = self.tasks[holding.task_id]

    def finish(self, *task_ids):
        for task_id in task_ids:
            self.release(self.holding(task_id))
        return self.admit()

    def let_go(self):
        """Those that were told to stop do so, and are requeued."""
        for holding in [each for each in self.holdings if each.stop_by is not None]:
            self.release(holding, requeue=holding.node_at is not None and holding.ask.requeue)
        return self.admit()

    def holding(self, task_id):
        return next((each for each in reversed(self.holdings) if each.task_id == task_id), None)

    def cluster_of(self, task_id):
        return (holding := self.holding(task_id)) and holding.cluster

    def stopping(self):
        return sorted(each.task_id for each in self.holdings if each.stop_by is not None)

    def use(self, team, kind="gpu"):
        return sum(each.amounts.get(kind, 0) for each in self.holdings if each.ask.team == team)

    def reason(self, task_id):
        return self.plan.reason(self.queued[task_id])

    def estimate(self, task_id):
        return start_of(self.rules, self.snapshot, task_id, self.now)

    def _own(self, copy):
        return next(each for each in self.holdings if each.attempt_id == copy.attempt_id)
