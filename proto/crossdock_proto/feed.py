"""A team's feed: its events in one order, to be read from a cursor."""

from crossdock_proto.base import Contract
from crossdock_proto.messages import Message

MOST_FILTERS = 50
"""Of types, and of projects, in one request or webhook."""


class FeedEvent(Message):
    cursor: str
    """Pass as `cursor` for the events after this one."""


class FeedPage(Contract):
    items: list[FeedEvent]
    """Oldest first."""
    next_cursor: str
    """Pass as `cursor` to go on. It also moves past events that the filters leave out."""
    more: bool
    """The feed goes on past `next_cursor` already."""
