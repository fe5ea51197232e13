"""A few transfers at a time. The threads are daemons, so Ctrl-C does not wait out an outage."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Call(Generic[Item, Result]):
    """Begins at once, in a thread of its own."""

    def __init__(self, work: Callable[[Item], Result], item: Item) -> None:
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(work, item), daemon=True)
        try:
            self._thread.start()
        except RuntimeError:  # There is no thread to be had, as while Python exits.
            self._run(work, item)

    def _run(self, work: Callable[[Item], Result], item: Item) -> None:
        try:
            self._result = work(item)
        except BaseException as error:
            self._error = error

    def join(self) -> None:
        if self._thread.ident is not None:
            self._thread.join()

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
    calls: deque[Call[Item, Result]] = deque()
    try:
        for item in items:
            calls.append(Call(work, item))
            if len(calls) >= width:
                yield calls.popleft().result()
        while calls:
            yield calls.popleft().result()
    except Exception:
        for call in calls:
            call.join()
        raise


def for_each(work: Callable[[Item], object], items: Sequence[Item], width: int) -> None:
    """In any order. After an error no more are begun, and it is raised when all have stopped."""
    if len(items) == 1:
        work(items[0])
        return
    waiting = deque(items[width:])

    def work_from(item: Item) -> None:
        try:
            work(item)
            for following in _drained(waiting):
                work(following)
        finally:
            waiting.clear()

    try:
        calls = [Call(work_from, item) for item in items[:width]]
        for call in calls:
            call.join()
    finally:
        waiting.clear()
    for call in calls:
        call.result()


def _drained(waiting: deque[Item]) -> Iterator[Item]:
    with suppress(IndexError):
        while True:
            yield waiting.popleft()
