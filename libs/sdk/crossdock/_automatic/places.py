"""What the readers of growing files share."""

from __future__ import annotations

from typing import NamedTuple

CHUNK = 1024 * 1024
"""The most that a reader takes at a time, and so the longest record or row."""


class Place(NamedTuple):
    """How far a file has been read, with enough of its bytes, as Latin-1, to tell if it was written anew."""

    offset: int = 0
    tail: str = ""
    """What comes just before `offset`."""
    header: str = ""
    modified: int = 0
    """When it was last written, if this is the end of what an earlier run left."""


class Point(NamedTuple):
    name: str
    step: int
    value: float
    time: float = 0
    """Seconds since 1970, if the file says."""


class Unreadable(Exception):
    """The file is not of the kind that its name suggests."""
