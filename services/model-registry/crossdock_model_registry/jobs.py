"""Work that may take longer than a request should, such as reading back a large file."""

import asyncio
from collections.abc import Awaitable, Callable

from crossdock_chassis.loops import cancel

_WAIT = 20
_AT_ONCE = 4


class Jobs:
    """Callers ask again until there is an outcome. A job is safe to repeat, here or in another replica."""

    def __init__(self) -> None:
        self._running: dict[str, asyncio.Task[None]] = {}
        self._room = asyncio.Semaphore(_AT_ONCE)

    def __contains__(self, name: str) -> bool:
        return name in self._running

    async def finished(self, name: str, work: Callable[[], Awaitable[None]]) -> bool:
        """Start the job unless it is running, and wait a while for it. Raises what it raised."""
        if name not in self._running:
            self._running[name] = asyncio.create_task(self._run(name, work))
        job = self._running[name]
        await asyncio.wait([job], timeout=_WAIT)
        if job.done():
            job.result()
        return job.done()

    async def close(self) -> None:
        await cancel(self._running.values())

    async def _run(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        try:
            async with self._room:
                await work()
        finally:
            del self._running[name]
