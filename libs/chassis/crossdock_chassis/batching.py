"""Does the requests that arrive together as one piece of work, so that a busy service makes fewer round trips."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_LARGEST = 50
_PATIENCE = 0.2
"""Seconds after which the next batch starts beside one that has not finished, as when that waits for a lock."""


class Batcher(Generic[Item, Result]):
    """Nothing waits for company: an item starts at once, or with the others that came during the last batch.

    `work` returns a result for each item, in order. If it raises, each item is tried alone, so it must do all
    or nothing. Two items with the same `key` are never in one batch.
    """

    def __init__(
        self,
        work: Callable[[list[Item]], Awaitable[Sequence[Result]]],
        key: Callable[[Item], Hashable] | None = None,
    ) -> None:
        self._work = work
        self._key = key
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._drainer: asyncio.Task[None] | None = None
        self._running: set[asyncio.Task[None]] = set()

    async def __call__(self, item: Item) -> Result:
        answer: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, answer))
        if self._drainer is None or self._drainer.done():
            self._drainer = asyncio.create_task(self._drain())
        return await answer

    async def _drain(self) -> None:
        while self._waiting:
            running = asyncio.create_task(self._run(self._take()))
            self._running.add(running)
            running.add_done_callback(self._running.discard)
            await asyncio.wait([running], timeout=_PATIENCE)

    def _take(self) -> list[tuple[Item, asyncio.Future[Result]]]:
        batch, later = {}, []
        for place, entry in enumerate(self._waiting[:_LARGEST]):
            if (key := self._key(entry[0]) if self._key else place) in batch:
                later.append(entry)
            else:
                batch[key] = entry
        self._waiting[:_LARGEST] = later
        return list(batch.values())

    async def _run(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            results = await self._work([item for item, _ in batch])
            for (_, answer), result in zip(batch, results, strict=True):
                if not answer.done():
                    answer.set_result(result)
        except Exception as error:
            # No item is to blame for a timeout, and a try for each would add to the load that caused it.
            if len(batch) > 1 and not isinstance(error, TimeoutError):
                await asyncio.gather(*(self._run([entry]) for entry in batch))
                return
            for _, answer in batch:
                if not answer.done():
                    answer.set_exception(error)
