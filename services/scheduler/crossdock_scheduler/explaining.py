"""Answers why a task waits, by playing admission on a snapshot of its own."""

import asyncio
import time
from datetime import UTC, datetime

from crossdock_chassis.database import Database
from crossdock_proto.tasks import TaskStatus, Why
from crossdock_scheduler.policy import admission, forecast
from crossdock_scheduler.policy.plan import Plan
from crossdock_scheduler.policy.rules import Rules
from crossdock_scheduler.policy.snapshot import Ask
from crossdock_scheduler.store import attempts, backlog, tasks
from crossdock_scheduler.store.setups import Setups
from crossdock_scheduler.store.snapshots import Snapshots

_MOST_FORESEEN = 5000
"""With more tasks queued than this, only the front of each lane is read, and no start is estimated."""
_FRONT = 5


class Explainer:
    def __init__(self, db: Database, setups: Setups, snapshots: Snapshots) -> None:
        self._db = db
        self._setups = setups
        self._snapshots = snapshots
        self._one_at_a_time = asyncio.Lock()
        """An answer can cost a second of the process."""

    async def why(self, task_id: str) -> Why:
        task = await tasks.head(self._db, task_id)
        why = Why(
            task_id=task.id, status=task.status, reason=task.reason, failure=task.failure, stage=task.stage
        )
        if task.status == TaskStatus.QUEUED:
            async with self._one_at_a_time:
                await self._explain_wait(why)
        elif attempt := await attempts.live(self._db, task.id):
            why.cluster = attempt.cluster
            why.cluster_reason = None if attempt.claimant else attempt.job_reason
        return why

    async def _explain_wait(self, why: Why) -> None:
        whole = await backlog.count(self._db) <= _MOST_FORESEEN
        queued, promises = await backlog.glance(self._db, _MOST_FORESEEN if whole else _FRONT, why.task_id)
        if (task := queued.tasks.get(why.task_id)) is None:
            return
        rules, at = await self._setups.rules(self._db), time.time()
        snapshot = await self._snapshots.take(self._db, rules.setup, queued, promises)
        plan = await asyncio.to_thread(admission.decide, rules, snapshot, at)
        why.place, why.queued = await backlog.place_in_line(self._db, task.task_id)
        why.reason = plan.reason(task) or why.reason
        why.obstacles = list(dict.fromkeys(each.sort for each in plan.hindrances(task)))
        holders = (each for hindrance in plan.hindrances(task) for each in hindrance.holders)
        why.held_by = sorted({each.task_id for each in holders if each.ask.team == task.ask.team})
        why.teams_ahead = _teams_ahead(rules, plan, task.ask)
        if whole and (start := await asyncio.to_thread(forecast.start_of, rules, snapshot, task.task_id, at)):
            why.estimated_start = datetime.fromtimestamp(start, UTC)


def _teams_ahead(rules: Rules, plan: Plan, ask: Ask) -> int:
    def clusters(of: Ask) -> set[str]:
        needs = rules.needs(of)
        return set() if isinstance(needs, str) else {each.target.cluster for each in needs.options}

    turns, own = list(plan.waits), clusters(ask)
    earlier = turns[: turns.index(ask)] if ask in plan.waits else []
    return len({each.team for each in earlier if clusters(each) & own} - {ask.team})
