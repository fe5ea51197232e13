"""Spreads shippers' batches over time. A batch costs much the same however little it holds."""

import heapq

from crossdock._tracking.records import MAX_PAUSE

_UNDER_WAY = 4
"""The batches that may be under way at once before the rate is lowered. More only wait for each other."""
_MOST_SLOWING = 4
"""Or one stall of Postgres would silence for minutes those whom it caught."""


class Pacer:
    """A pause is as long as it takes to serve all who are pausing, so it ends when the load does.

    Nobody waits while fewer than `per_second` ask, and all wait alike beyond that.
    """

    def __init__(self, per_second: float) -> None:
        self._spacing = 1 / per_second
        self._turns: dict[str, float] = {}
        """By attempt, those that are yet to come."""
        self._soonest: list[tuple[float, str]] = []

    def pause(self, attempt_id: str, now: float, took: float) -> float:
        """Seconds until the attempt's next turn. A batch that took long to store lengthens it.

        One that comes early keeps the turn that it has, so that it puts off nobody else's.
        """
        while self._soonest and self._soonest[0][0] <= now:
            del self._turns[heapq.heappop(self._soonest)[1]]
        if attempt_id not in self._turns:
            spacing = min(max(self._spacing, took / _UNDER_WAY), _MOST_SLOWING * self._spacing)
            self._turns[attempt_id] = now + min(MAX_PAUSE, (len(self._turns) + 1) * spacing)
            heapq.heappush(self._soonest, (self._turns[attempt_id], attempt_id))
        return self._turns[attempt_id] - now
