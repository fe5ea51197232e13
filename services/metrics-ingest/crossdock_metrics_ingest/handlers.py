"""The scheduler's events."""

from crossdock_chassis.database import Transaction
from crossdock_chassis.inbox import Handler
from crossdock_metrics_ingest import console, ingest
from crossdock_proto.events import TASK_ABORTED, TASK_COMPLETED, TASK_DELETED, TASK_FAILED, TaskState
from crossdock_proto.messages import Message


async def wake_followers(tx: Transaction, task: TaskState, _: Message) -> None:
    tx.notify(console.watch_key(task.id))


async def delete_task(tx: Transaction, task: TaskState, _: Message) -> None:
    await ingest.lock(tx, task.id)
    await tx.execute("DELETE FROM tasks WHERE team = $1 AND id = $2", task.team, task.id)
    tx.notify(console.watch_key(task.id))


HANDLERS = (
    *(Handler(kind, wake_followers) for kind in (TASK_COMPLETED, TASK_FAILED, TASK_ABORTED)),
    Handler(TASK_DELETED, delete_task),
)
