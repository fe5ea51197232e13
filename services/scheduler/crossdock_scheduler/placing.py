"""The admission loop: takes a snapshot, decides, and records the decisions."""

import asyncio
import math
import time
from itertools import islice

from asyncpg import Record

from crossdock_chassis.database import Database, Transaction
from crossdock_chassis.replicas import Replicas
from crossdock_proto import events
from crossdock_proto.base import new_id, now
from crossdock_proto.setup import Setup
from crossdock_proto.tasks import TaskStatus
from crossdock_scheduler import ending, gauging, lifecycle
from crossdock_scheduler.policy import admission, volumes
from crossdock_scheduler.policy.plan import Place, Plan
from crossdock_scheduler.policy.rules import Rules
from crossdock_scheduler.policy.snapshot import Snapshot
from crossdock_scheduler.store import attempts, backlog, journeys, tasks
from crossdock_scheduler.store.setups import ADMISSION_KEY, Setups
from crossdock_scheduler.store.snapshots import Snapshots

_IDLE_PERIOD = 30
_SHARE = 0.5
"""Of the process, at most, for deciding. Requests keep the rest."""
_BURST = 1
"""Seconds of quiet that are saved up, so that room freed just after a pass need not wait for a rest."""
_PAUSE_A_PLACING = 0.002
"""Seconds of rest, so that under load each pass places many."""
_LONGEST_PAUSE = 0.04
_REASONS_PERIOD = 0.5
_MOST_REASONS = 25
"""Written in one period. The tasks at the front of each lane get theirs first."""

_LAUNCH_DETAILS = """
SELECT id, ask, spec -> 'container' ->> 'image' AS image, (spec ->> 'patience')::float8 AS patience,
    spec ->> 'launcher' AS launcher, (spec ->> 'processes')::int AS processes,
    date_part('epoch', enqueued_at) AS since, (SELECT count(*) FROM attempts WHERE task_id = tasks.id) AS attempts
FROM tasks WHERE id = $1
"""


class Placer:
    """For one spell as the leader. An error ends it, since its backlog may then be ahead of the database."""

    def __init__(self, db: Database, setups: Setups, snapshots: Snapshots) -> None:
        self._db = db
        self._setups = setups
        self._snapshots = snapshots
        self._follower = backlog.Follower()
        self._plan = Plan()
        self._basis: object = None
        self._reasons_at = self._rested_at = self._stale_at = -math.inf

    async def run(self, replicas: Replicas) -> None:
        with replicas.watch(ADMISSION_KEY) as changed:
            while True:
                async with self._db.transaction() as tx:
                    plan = await self._admit(tx)
                await self._show_reasons(plan)
                pause = min(_LONGEST_PAUSE, len(plan.places) * _PAUSE_A_PLACING)
                await asyncio.sleep(pause + max(0, self._rested_at - time.monotonic()))
                if not plan.cut_short:
                    await changed.wait(max(0, self._stale_at - time.monotonic()))

    async def _admit(self, tx: Transaction) -> Plan:
        promises = await self._follower.begin_pass(tx)
        rules = await self._setups.rules(tx)
        snapshot = await self._snapshots.take(tx, rules.setup, self._follower.backlog, promises)
        plan = self._decide(rules, snapshot)
        await _place_all(tx, rules.setup, plan)
        await _move_all(tx, plan)
        await self._follower.keep_promises(tx, plan.promises.values())
        return plan

    def _decide(self, rules: Rules, snapshot: Snapshot) -> Plan:
        """A task that joins the back of a lane that cannot move changes no decision, so the last plan stands."""
        basis, at = (rules, snapshot.front()), time.monotonic()
        if self._plan.serves_nobody and basis == self._basis and at < self._stale_at:
            return self._plan
        began = time.thread_time()
        self._basis, self._plan = basis, admission.decide(rules, snapshot, time.time())
        cost = time.thread_time() - began
        self._rested_at = max(self._rested_at, at - _BURST) + cost / _SHARE
        waiting = snapshot.lanes or any(each.node_at is None for each in snapshot.holdings)
        # Time alone wakes it for a hundredth of the process at most.
        self._stale_at = at + min(_IDLE_PERIOD, max(_REASONS_PERIOD, 100 * cost) if waiting else math.inf)
        return self._plan

    async def _show_reasons(self, plan: Plan) -> None:
        if not (plan.waits or plan.next_up) or time.monotonic() - self._reasons_at < _REASONS_PERIOD:
            return
        self._reasons_at, queued = time.monotonic(), self._follower.backlog
        fresh = dict(islice(plan.new_reasons(queued.lanes, queued.shown), _MOST_REASONS))
        if fresh:
            async with self._db.transaction() as tx:
                for task in (await tasks.lock_if_free(tx, list(fresh))).values():
                    if task.status == TaskStatus.QUEUED:
                        queued.shown[task.id] = (await tasks.change(tx, task, reason=fresh[task.id])).reason


async def _place_all(tx: Transaction, setup: Setup, plan: Plan) -> None:
    """Leaving one out is always safe, and the next pass gives its room again."""
    if not plan.places:
        return
    locked = await tasks.lock_if_free(tx, [place.task.task_id for place in plan.places])
    details = {row["id"]: row for row in await tx.fetchmany(_LAUNCH_DETAILS, [(each,) for each in locked])}
    for place in plan.places:
        task = locked.get(place.task.task_id)
        if task and task.status == TaskStatus.QUEUED and details[task.id]["since"] == place.task.since:
            await _place(tx, setup, task, place, details[task.id])
        else:
            plan.put_off(place)


async def _place(tx: Transaction, setup: Setup, task: tasks.Head, place: Place, details: Record) -> None:
    queue, target = setup.queues[place.task.ask.queue], place.option.target
    placement = attempts.Placement(
        target=target,
        queue_resources=queue.resources,
        replica=place.task.ask.replica,
        volumes=volumes.mounts(setup, place.task.ask, target.cluster),
        **{name: details[name] for name in ("image", "patience", "launcher", "processes")},
    )
    attempt = attempts.insert(
        tx,
        new_id(),
        task,
        details["attempts"] + 1,
        queue=task.queue,
        cluster=target.cluster,
        resources=place.needs.resources,
        nodes=place.task.ask.nodes,
        gpu_type=place.option.gpu_type,
        gpu_share=place.option.gpu_share,
        time_limit=place.needs.time_limit,
        placement=placement.model_dump_json(exclude_unset=True, by_alias=True),
        ask=details["ask"],
        priority=place.task.priority,
        target=place.option.index,
        preemptible=place.needs.preemptible,
        grace=queue.grace,
        start_deadline=queue.start_deadline,
        fault_retries=queue.fault_retries,
        passed=place.passed,
    )
    if task.started_at is None:
        gauging.waited(tx, task.queue, "admission", time.time() - place.task.since)
    reason = lifecycle.pending_reason(target.cluster, None, None, None)
    task = await tasks.change(tx, task, status=TaskStatus.PENDING, reason=reason)
    journeys.enter(
        tx, task, "cluster", now(), attempt.id, cluster=target.cluster, attempt=str(attempt.number)
    )
    attempts.announce(tx, events.ATTEMPT_PLACED, task, attempt)


async def _move_all(tx: Transaction, plan: Plan) -> None:
    preemptions = {each.holding.attempt_id: each for each in plan.preemptions}
    withdrawals = {each.holding.attempt_id: each for each in plan.withdrawals}
    locked = await attempts.lock_many(tx, [*preemptions, *withdrawals], if_free=True)
    plan.cut_short |= len(locked) < len(preemptions) + len(withdrawals)
    for task, attempt in locked:
        if attempt.stop_by is not None or attempt.ended_at is not None:
            continue
        if attempt.id in preemptions:
            await ending.preempt(tx, task, attempt, preemptions[attempt.id].reason)
        elif attempt.node_at is None:
            await ending.withdraw(tx, task, attempt, withdrawals[attempt.id].to_cluster)
