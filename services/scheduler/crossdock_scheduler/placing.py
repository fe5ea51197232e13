"""The admission loop: takes a snapshot, decides, and records the decisions."""

from crossdock_chassis.database import Database, Transaction
from crossdock_chassis.replicas import Replicas
from crossdock_proto import events
from crossdock_proto.base import new_id, now
from crossdock_proto.tasks import TaskStatus
from crossdock_scheduler import admission, lifecycle
from crossdock_scheduler.store import attempts, journeys, setups, tasks

_SAFETY_PERIOD = 30


async def run(db: Database, replicas: Replicas, setup: setups.Setups) -> None:
    with replicas.watch(setups.ADMISSION_KEY) as changed:
        while True:
            async with db.transaction() as tx:
                await _admit(tx, setup)
            await changed.wait(_SAFETY_PERIOD)


async def _admit(tx: Transaction, setup: setups.Setups) -> None:
    await setups.lock_admission(tx)
    waiting = await tasks.waiting(tx)
    if not waiting:
        return
    decisions = admission.decide(
        await setup.current(tx), (task for task, _ in waiting), await attempts.use(tx)
    )
    for (seen, shown), decision in zip(waiting, decisions, strict=True):
        if isinstance(decision, admission.Wait) and decision.reason == shown:
            continue
        task = await tasks.lock(tx, decision.task_id, even_deleted=True)
        if task.status != TaskStatus.QUEUED or task.queue != seen.queue:
            tx.notify(setups.ADMISSION_KEY)  # It was aborted since the snapshot, so others may have its room.
        elif isinstance(decision, admission.Wait):
            await tasks.change(tx, task, reason=decision.reason)
        else:
            await _place(tx, task, decision)


async def _place(tx: Transaction, task: tasks.Head, place: admission.Place) -> None:
    spec, cluster = await tasks.spec(tx, task.id), place.target.cluster
    placement = attempts.Placement(
        target=place.target,
        queue_resources=place.queue_resources,
        image=spec.container.image,
        patience=spec.patience,
    )
    attempt = await attempts.insert(
        tx,
        new_id(),
        task,
        queue=place.queue,
        cluster=cluster,
        resources=place.resources,
        time_limit=place.time_limit,
        placement=placement.model_dump_json(exclude_unset=True, by_alias=True),
    )
    reason = lifecycle.pending_reason(cluster, None, None, await setups.launcher_problem(tx, cluster))
    task = await tasks.change(tx, task, status=TaskStatus.PENDING, reason=reason)
    await journeys.enter(tx, task, "cluster", now(), attempt.id, cluster=cluster)
    attempts.announce(tx, events.ATTEMPT_PLACED, task, attempt)
