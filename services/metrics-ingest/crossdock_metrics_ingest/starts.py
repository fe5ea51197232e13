"""Where each attempt begins in a series, and which points a resumed attempt has made void. Pure.

A resumed attempt does again what came after its checkpoint, so what earlier ones reported there is not part of
the run. A series may count in epochs or tokens, so the cut is at the first step that the attempt itself reports.
A step before the checkpoint cuts nothing: it may be a baseline, which a script measures again before it resumes.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from crossdock_metrics_ingest.points import Points


class Start(NamedTuple):
    attempt: int
    step: int
    cuts: bool
    """Earlier attempts' points from this step on are void."""


def new_start(starts: Iterable[Start], points: Points, resumed_at: int | None) -> Start | None:
    """Where the attempt that sent `points` begins, unless that is known already."""
    place = len(points) if resumed_at is None else bisect_left(points.steps, resumed_at)
    cuts = place < len(points)
    found = Start(points.attempts[0], points.steps[place if cuts else 0], cuts)
    known = next((start for start in starts if start.attempt == found.attempt), None)
    return found if known is None or (not cuts, found.step) < (not known.cuts, known.step) else None


def not_void(points: Points, starts: Iterable[Start]) -> Points:
    """What stands of one attempt's points, which may come after a later attempt has begun."""
    cuts = [start.step for start in starts if start.cuts and start.attempt > points.attempts[0]]
    return points.part(0, bisect_left(points.steps, min(cuts))) if cuts else points


def cut(points: Points, start: Start) -> Points:
    pairs = enumerate(zip(points.steps, points.attempts, strict=True))
    return points.picked([place for place, (step, by) in pairs if step < start.step or by >= start.attempt])


def described(stored: Iterable[Sequence[Any]]) -> list[dict[str, int]]:
    """As a list of AttemptStep."""
    return [{"attempt": attempt, "step": step} for attempt, step, _ in stored]
