"""Spreads shippers' batches over time. A batch costs much the same however little it holds."""

from collections import OrderedDict

from crossdock._tracking.records import MAX_PAUSE

_AT_ONCE = 10
"""As many batches as the service has connections to Postgres."""


class Pacer:
    """Hands out turns at a fixed rate, so nobody waits while fewer than that ask, and all wait alike beyond it."""

    def __init__(self, per_second: float) -> None:
        self._spacing = 1 / per_second
        self._last_turn = 0.0
        self._turns: OrderedDict[str, float] = OrderedDict()
        """By attempt, those that are yet to come, soonest first."""

    def pause(self, attempt_id: str, now: float, took: float) -> float:
        """Seconds until the attempt's next turn. Batches that took long to store make the turns fewer.

        One that comes early keeps the turn that it has, so that it puts off nobody else's.
        """
        while self._turns and next(iter(self._turns.values())) <= now:
            self._turns.popitem(last=False)
        if attempt_id not in self._turns:
            spacing = max(self._spacing, took / _AT_ONCE)
            self._last_turn = min(max(self._last_turn + spacing, now), now + MAX_PAUSE)
            self._turns[attempt_id] = self._last_turn
        return self._turns[attempt_id] - now
