"""Pure: bytes that the teams share."""

from collections import defaultdict


class Room:
    """A team may take half of what the others leave, so some is always left for the next team."""

    def __init__(self, size: int) -> None:
        self._size = self._free = size
        self._taken: defaultdict[str, int] = defaultdict(int)

    def __str__(self) -> str:
        return f"{self._size / 2**20:g} MiB"

    def take(self, team: str, size: int) -> bool:
        if self._taken[team] + size > self._free - size:
            return False
        self._taken[team] += size
        self._free -= size
        return True

    def give_back(self, team: str, size: int) -> None:
        self._taken[team] -= size
        self._free += size
