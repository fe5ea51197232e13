"""Stored files that nothing refers to."""

from pydantic import Field

from crossdock_proto.base import Contract


class Garbage(Contract):
    files: int = 0
    """How many were removed or, in a dry run, would be."""
    size: int = 0
    """Their bytes."""
    recent_files: int = 0
    """Those that nothing refers to either, but that stay until their grace has passed."""
    recent_size: int = 0
    grace: float
    """Seconds for which a file stays after a client sent it, or was told that it need not."""
    more: bool = False
    """The time for one request was up. Ask again, and add up the answers."""
    problems: list[str] = Field(default_factory=list)
    """Why a store's files stay for now."""
