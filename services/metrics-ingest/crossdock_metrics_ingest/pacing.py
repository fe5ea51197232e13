"""Spreads shippers' batches over time. A batch costs much the same however little it holds. Pure."""

from crossdock._tracking.records import MAX_PAUSE

_AT_ONCE = 10
"""As many batches as the service has connections to Postgres."""


class Pacer:
    """Hands out turns at a fixed rate, so nobody waits while fewer than that ask, and all wait alike beyond it."""

    def __init__(self, per_second: float) -> None:
        self._spacing = 1 / per_second
        self._last_turn = 0.0

    def pause(self, now: float, took: float) -> float:
        """Seconds until the next free turn. Batches that took long to store make the turns fewer."""
        spacing = max(self._spacing, took / _AT_ONCE)
        self._last_turn = min(max(self._last_turn + spacing, now), now + MAX_PAUSE)
        return self._last_turn - now
