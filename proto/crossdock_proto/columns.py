"""What a list of tasks can be sorted and filtered by. docs/comparing.md has the grammar."""

from typing import Literal

from crossdock_proto.base import Contract


class ColumnInUse(Contract):
    """A parameter or a metric that some tasks have."""

    column: str
    """As `sort` and `where` take it."""
    kind: Literal["metric", "param"]
    name: str
    """`Section/name` of a parameter, `title/series` of a series, or a single value's name."""
    tasks: int
    """How many have it."""
