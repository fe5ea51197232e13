"""Background work that outlives its own errors."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress

log = logging.getLogger(__name__)

Loop = Callable[[], Awaitable[None]]


class NotYet(Exception):
    """Another part has still to do something. That is no fault, so it is logged with no traceback."""


async def supervise(loop: Loop) -> None:
    """Run `loop` until it returns, starting it again after each error."""
    pause = 0.1
    while True:
        began = time.monotonic()
        try:
            return await loop()
        except NotYet as wait:
            log.warning("waiting: %s", wait)
        except Exception:
            log.exception("background work failed and starts again", extra={"work": repr(loop)})
        pause = 0.1 if time.monotonic() - began > 60 else min(pause * 2, 5)
        await asyncio.sleep(pause)


@asynccontextmanager
async def supervised(loops: Iterable[Loop]) -> AsyncIterator[None]:
    """Keep the loops running for the length of the block."""
    tasks = [asyncio.create_task(supervise(loop)) for loop in loops]
    try:
        yield
    finally:
        await cancel(tasks)


async def cancel(tasks: Iterable[asyncio.Task[None]]) -> None:
    running = set(tasks)
    while running:  # Again and again, since some libraries swallow a cancellation.
        for task in running:
            task.cancel()
        _, running = await asyncio.wait(running, timeout=2)


class Alarm:
    """Wakes one waiter. A ring while nobody waits is kept for the next wait."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def wait(self, timeout: float | None = None) -> bool:
        """Whether it rang in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._rung.wait()
        rung = self._rung.is_set()
        self._rung.clear()
        return rung
