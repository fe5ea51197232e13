"""Which queue a trial goes to. A sweep keeps at most one trial waiting in each, so trials follow the free room."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from crossdock_pipeline_controller.sweeps.records import StoredTrial
from crossdock_proto.sweeps import TrialStatus

PATIENCE = timedelta(seconds=5)
"""How long a trial waits in one queue before it tries another."""


def open_queue(
    queues: Sequence[str], live: Sequence[StoredTrial], shunned: Collection[str] = ()
) -> str | None:
    """Of those in which no trial waits, the one with the fewest."""
    load = Counter(each.moving_to or each.queue for each in live)
    waiting = {each.moving_to or each.queue for each in live if each.status is TrialStatus.QUEUED}
    candidates = [queue for queue in queues if queue not in waiting and queue not in shunned]
    return min(candidates, key=load.__getitem__, default=None)


def may_move(trial: StoredTrial) -> bool:
    """One that has run has work to lose."""
    sent = trial.task_id is not None and not (trial.moving_to or trial.task_ending)
    return sent and trial.status is TrialStatus.QUEUED and trial.started_at is None


def next_move(
    queues: Sequence[str], live: Sequence[StoredTrial], at: datetime
) -> tuple[StoredTrial, str, float] | None:
    """The trial that is next to change queues, where to, and in how many seconds."""
    for trial in sorted(filter(may_move, live), key=lambda each: each.queued_at):
        if queue := open_queue(queues, live, trial.left):
            return trial, queue, max(0, (trial.queued_at + PATIENCE - at).total_seconds())
    return None
