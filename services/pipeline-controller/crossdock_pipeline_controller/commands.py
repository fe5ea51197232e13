"""What a run has the scheduler do, and what it hears back. A command is sent only if its transaction commits."""

import hashlib
from datetime import datetime

from crossdock_chassis.database import Transaction
from crossdock_proto import events
from crossdock_proto.attempts import Failure
from crossdock_proto.base import Contract, new_id
from crossdock_proto.messages import Data, MessageType
from crossdock_proto.runs import RunState
from crossdock_proto.tasks import TaskStatus

ID_ENDING = "c0de"
"""Of every task that a run makes, so that the events of nearly all other tasks are passed over with no query."""


class TaskNews(Contract):
    task_id: str
    status: TaskStatus
    reason: str | None = None
    failure: Failure | None = None
    at: datetime
    """By the scheduler's clock."""


def derived_id(run: RunState, *parts: object) -> str:
    """The same each time, so that a review which is repeated makes no second task or endpoint."""
    return hashlib.sha256(repr((run.id, run.traceparent, *parts)).encode()).hexdigest()[:28] + ID_ENDING


def enqueue(tx: Transaction, run: RunState, task_id: str, queue: str) -> None:
    _send(tx, run, events.ENQUEUE_DRAFT, task_id, queue=queue)


def abort(tx: Transaction, run: RunState, task_id: str, reason: str) -> None:
    _send(tx, run, events.ABORT_TASK, task_id, reason=reason[:4000])


def pause(tx: Transaction, run: RunState, task_id: str, attempt_id: str, reason: str) -> None:
    _send(tx, run, events.PAUSE_TASK, task_id, attempt_id=attempt_id, awaited_id=run.id, reason=reason)


def resume(tx: Transaction, run: RunState, task_id: str) -> None:
    _send(tx, run, events.RESUME_TASK, task_id, awaited_id=run.id)


def _send(tx: Transaction, run: RunState, kind: MessageType[Data], task_id: str, **fields: str) -> None:
    command = kind.data.model_validate(
        {"id": new_id(), "team": run.team, "user": run.user, "task_id": task_id, **fields}
    )
    tx.emit(kind, command, subject=task_id, team=run.team, traceparent=run.traceparent)
