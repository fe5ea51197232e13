"""The scheduler's events."""

from crossdock_chassis.database import Transaction
from crossdock_chassis.inbox import Handler
from crossdock_metrics_ingest import console, ingest
from crossdock_proto.events import (
    TASK_ABORTED,
    TASK_COMPLETED,
    TASK_DELETED,
    TASK_FAILED,
    TASK_RESET,
    TaskState,
)
from crossdock_proto.messages import Message

# The row is made if need be, since a task's first batch can come after its end.
_END = """
INSERT INTO tasks (team, id, ended_at) VALUES ($1, $2, $3) ON CONFLICT (team, id) DO UPDATE SET ended_at = $3
"""
_REOPEN = "UPDATE tasks SET ended_at = NULL WHERE team = $1 AND id = $2"


async def end_task(tx: Transaction, task: TaskState, _: Message) -> None:
    tx.defer(task.id, _END, task.team, task.id, task.updated_at)
    tx.notify(console.watch_key(task.id))


async def reopen_task(tx: Transaction, task: TaskState, _: Message) -> None:
    tx.defer(task.id, _REOPEN, task.team, task.id)


async def delete_task(tx: Transaction, task: TaskState, _: Message) -> None:
    await ingest.lock(tx, task.id)
    await tx.execute("DELETE FROM tasks WHERE team = $1 AND id = $2", task.team, task.id)
    tx.notify(console.watch_key(task.id))


HANDLERS = (
    *(Handler(kind, end_task) for kind in (TASK_COMPLETED, TASK_FAILED, TASK_ABORTED)),
    Handler(TASK_RESET, reopen_task),
    Handler(TASK_DELETED, delete_task),
)
