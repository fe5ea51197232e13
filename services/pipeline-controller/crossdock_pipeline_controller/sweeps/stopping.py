"""The median rule for stopping a trial early.

Optuna's own pruner compares only with trials that have completed, and only at steps that they reported too. This one
also takes trials that are running or were stopped, at any spacing of steps, so it has enough peers sooner.
"""

import math
import statistics
from bisect import bisect_right
from collections.abc import Sequence

from crossdock_proto.base import Contract
from crossdock_proto.metrics import Curve
from crossdock_proto.sweeps import EarlyStop, Goal

_DIVERGED_AFTER = 3
"""Points in a row that are not finite. Training in half precision has one now and then."""
_NEARLY_DONE = 0.9


class Climb(Contract):
    """A curve's best value so far: the steps at which that improved, and to what."""

    steps: list[int]
    values: list[float]
    last_step: int
    diverged: bool = False
    whole: bool = False
    """Its trial has completed."""

    @classmethod
    def of(cls, curve: Curve, goal: Goal, whole: bool) -> "Climb":
        figures = [float(each) for each in curve.values]
        ending = figures[-_DIVERGED_AFTER:]
        diverged = len(ending) == _DIVERGED_AFTER and not any(map(math.isfinite, ending))
        climb = cls(steps=[], values=[], last_step=curve.steps[-1], diverged=diverged, whole=whole)
        for step, value in zip(curve.steps, figures, strict=True):
            if math.isfinite(value) and (not climb.values or is_better(value, climb.values[-1], goal)):
                climb.steps.append(step)
                climb.values.append(value)
        return climb

    def at(self, step: int) -> float | None:
        place = bisect_right(self.steps, step)
        return self.values[place - 1] if place and step <= self.last_step else None


def is_better(value: float, other: float, goal: Goal) -> bool:
    return value < other if goal == "min" else value > other


def verdict(own: Climb, others: Sequence[Climb], rule: EarlyStop, goal: Goal, metric: str) -> str | None:
    """Why the trial should stop, if it should."""
    if own.diverged:
        return f"its {metric} is no longer a finite number"
    # A trial that is ahead of the others is judged at the last step that enough of them have reached.
    reaches = sorted((each.last_step for each in others), reverse=True)
    if len(reaches) < rule.peers:
        return None
    step = min(own.last_step, reaches[rule.peers - 1])
    length = max((each.last_step for each in others if each.whole), default=math.inf)
    if (
        step < (length / 4 if rule.after_step is None else rule.after_step)
        or own.last_step >= _NEARLY_DONE * length
    ):
        return None
    peers = [value for each in others if (value := each.at(step)) is not None]
    if len(peers) < rule.peers or not own.values:
        return None
    # Its best over all its steps, so that one which has caught up since is spared.
    best, median = own.values[-1], statistics.median(peers)
    if not is_better(median, best, goal):
        return None
    return f"its best {metric} by step {own.last_step} was {best:.4g}, and the others' median {median:.4g}"
