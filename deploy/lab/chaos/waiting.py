"""Waiting for a condition."""

import time
from collections.abc import Callable


def within(seconds: float, condition: Callable[[], object], period: float = 0.2) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(period)
    return True


def until(what: str, condition: Callable[[], object], seconds: float = 180) -> None:
    if not within(seconds, condition):
        raise TimeoutError(f"waited {seconds:g} s in vain until {what}")
