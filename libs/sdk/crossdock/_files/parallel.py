"""A few transfers at a time. The threads are daemons, so Ctrl-C does not wait out an outage."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Call(threading.Thread, Generic[Item, Result]):
    def __init__(self, work: Callable[[Item], Result], item: Item) -> None:
        super().__init__(daemon=True)
        self._work, self._item = work, item
        self._error: BaseException | None = None
        self.start()

    def run(self) -> None:
        try:
            self._result = self._work(self._item)
        except BaseException as error:
            self._error = error

    def result(self) -> Result:
        self.join()
        if self._error:
            raise self._error
        return self._result


def in_order(work: Callable[[Item], Result], items: Sequence[Item], width: int) -> Iterator[Result]:
    """The results, with at most `width` being made or held at once. An error is raised when all have stopped."""
    if len(items) == 1:
        yield work(items[0])
        return
    calls: deque[_Call[Item, Result]] = deque()
    try:
        for item in items:
            calls.append(_Call(work, item))
            if len(calls) >= width:
                yield calls.popleft().result()
        while calls:
            yield calls.popleft().result()
    except Exception:
        for call in calls:
            call.join()
        raise


def for_each(work: Callable[[Item], object], items: Sequence[Item], width: int) -> None:
    for _ in in_order(work, items, width):
        pass
