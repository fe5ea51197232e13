"""The rows of docs/limits.md, and the trials that answer for them."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

MEMORY = 2**30
SECONDS = 60
"""Of processor time, so that a busy machine fails no trial."""

_PAGE = Path(__file__).parents[2] / "docs" / "limits.md"
_UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40, "days": 86400}


class Row(NamedTuple):
    limit: int
    tried: str
    """The last column."""


def _rows():
    for line in _PAGE.read_text().splitlines():
        if line.startswith("| ") and not line.startswith("| What |"):
            what, limit, _, tried = (cell.strip() for cell in line.split("|")[1:-1])
            number, _, unit = limit.partition(" ")
            row = Row(int(number.replace(",", "")) * _UNITS.get(unit, 1), tried)
            yield re.sub(r"\[(.*?)\]\(.*?\)", r"\1", what), row


ROWS = dict(_rows())


class Refused(Exception):
    """The product's own words."""


class Trial(NamedTuple):
    attempt: Callable
    """Given a size, it returns if that was taken and raises `Refused` if not."""
    says: str | None = None
    """A pattern for the refusal. Default: the limit, in any unit."""
    lowered: int | None = None
    """What the limit's variable is set to."""
    step: int = 1
    """How far past the limit the second size is, where the product cannot tell one more."""

    def run(self, limit, *arguments):
        limit = self.lowered or limit
        self.attempt(*arguments, limit)
        try:
            self.attempt(*arguments, limit + self.step)
        except Refused as refusal:
            words = str(refusal)
        else:
            raise AssertionError(f"{limit + self.step:,} was taken")
        forms = [limit, *(limit // unit for unit in _UNITS.values() if limit % unit == 0)]
        pattern = self.says or "|".join(rf"\b{form}\b" for form in forms)
        assert re.search(pattern, words.replace(",", "")), (
            f"the refusal does not name the limit: {words[:500]}"
        )
        assert len(words) < 2000, "the refusal repeats the input"
