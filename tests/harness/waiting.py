"""Waiting on a condition."""

import asyncio
import inspect
import time


def wait_until(condition, timeout=60, what=None):
    """Return the first true result of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or _source(condition)}"
        time.sleep(0.05)
    return result


async def eventually(condition, timeout=60, what=None):
    """The same inside an event loop. `condition` may be a coroutine function."""
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if result := (await result if inspect.isawaitable(result) else result):
            return result
        assert time.monotonic() < deadline, f"timed out waiting for {what or _source(condition)}"
        await asyncio.sleep(0.05)


def _source(condition):
    return inspect.getsource(condition).strip() if inspect.isfunction(condition) else repr(condition)
