"""Writes that a transaction has put off, grouped so that each statement is sent once with all its rows. Pure."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

Reader = Callable[[Any], None]


class Group(NamedTuple):
    query: str
    rows: list[tuple[Any, ...]]
    then: Reader | None


class Deferred:
    """Writes with the same key keep their order. Those with different keys must not depend on each other."""

    def __init__(self) -> None:
        self.groups: list[Group] = []
        self._last_of_query: dict[str, int] = {}
        self._last_of_key: dict[Hashable, int] = {}

    def add(self, key: Hashable, query: str, values: tuple[Any, ...], then: Reader | None) -> None:
        place = self._last_of_query.get(query, -1)
        if place < self._last_of_key.get(key, 0) or self.groups[place].then != then:
            place = self._last_of_query[query] = len(self.groups)
            self.groups.append(Group(query, [], then))
        self.groups[place].rows.append(values)
        self._last_of_key[key] = place
