"""HTTP in: a team's events, in pages or as a stream."""

import re
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Response
from fastapi.responses import StreamingResponse

from crossdock_chassis.database import DATABASE_DOWN
from crossdock_chassis.dependencies import Viewer, provided
from crossdock_chassis.paging import Limit
from crossdock_chassis.problems import Invalid, Refusal
from crossdock_chassis.service import Chassis
from crossdock_proto.base import Name
from crossdock_proto.feed import MOST_FILTERS, FeedPage
from crossdock_proto.routes import API
from crossdock_webhook_dispatcher.selecting import Selection, checked_types
from crossdock_webhook_dispatcher.store import feeds
from crossdock_webhook_dispatcher.store.feeds import Stretch

router = APIRouter(prefix=f"{API}/events", tags=["events"])

_KEEP_ALIVE = 15
_STREAM_BATCH = 200
_CURSOR = "An event's `cursor`, for those after it; or `now`; or `oldest`."


@dataclass(frozen=True)
class Reader:
    """One team's feed, through one filter."""

    chassis: Chassis
    team: str
    selection: Selection

    async def position(self, cursor: str) -> int:
        if cursor in ("oldest", "now"):
            dropped, latest = await feeds.bounds(self.chassis.database, self.team)
            return latest if cursor == "now" else dropped
        if not re.fullmatch("[0-9]{1,18}", cursor):
            raise Invalid(f'"{cursor[:64]}" is not a cursor', "Give an event's `cursor`, `now` or `oldest`.")
        return int(cursor)

    async def read(self, after: int, limit: int, wait: float) -> Stretch:
        """Returns with no events only at the end of the feed, after `wait` seconds."""
        deadline = time.monotonic() + wait
        with self.chassis.replicas.watch(feeds.key(self.team)) as grown:
            while True:
                stretch = await feeds.read(self.chassis.database, self.team, self.selection, after, limit)
                after, left = stretch.end, deadline - time.monotonic()
                if stretch.events:
                    return stretch
                if not stretch.more:
                    if left <= 0 or self.chassis.stopping.is_set():
                        return stretch
                    await grown.wait(left)


async def _reader(
    caller: Viewer,
    chassis: Annotated[Chassis, provided(Chassis)],
    types: Annotated[
        list[Name] | None,
        Query(alias="type", max_length=MOST_FILTERS, description="Such as `task.completed` or `task.*`."),
    ] = None,
    projects: Annotated[
        list[Name] | None,
        Query(alias="project", max_length=MOST_FILTERS, description="With the projects nested in it."),
    ] = None,
) -> Reader:
    return Reader(chassis, caller.team, Selection.of(checked_types(types or ()), projects or ()))


TeamFeed = Annotated[Reader, Depends(_reader)]


@router.get("", response_model=FeedPage)
async def list_events(
    feed: TeamFeed,
    cursor: Annotated[str | None, Query(description=f"{_CURSOR} Default: `oldest`.")] = None,
    last: Annotated[
        int | None, Query(ge=1, le=500, description="Start this many events from the end.")
    ] = None,
    limit: Limit = 100,
    wait: Annotated[float, Query(ge=0, le=60, description="Seconds to wait for a first event.")] = 0,
) -> Response:
    """The team's events, oldest first. A cursor from before the oldest that is kept is answered with 410."""
    if last is None:
        after = await feed.position("oldest" if cursor is None else cursor)
    elif cursor is None:
        after = await feeds.before_last(feed.chassis.database, feed.team, feed.selection, last)
    else:
        raise Invalid("`cursor` and `last` both say where to start", "Give one of them.")
    stretch = await feed.read(after, limit, wait)
    items, more = ",".join(body for _, body in stretch.events), "true" if stretch.more else "false"
    page = f'{{"items":[{items}],"next_cursor":"{stretch.end}","more":{more}}}'
    return Response(page, media_type="application/json")


@router.get(
    "/stream",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {"schema": {"type": "string"}}}}},
)
async def stream_events(
    feed: TeamFeed,
    cursor: Annotated[str, Query(description=_CURSOR)] = "now",
    last_event_id: Annotated[str | None, Header(description="A cursor, which wins over `cursor`.")] = None,
) -> StreamingResponse:
    """Server-sent events. Each has its cursor as `id` and the CloudEvent as `data`."""
    start = await feed.position(last_event_id or cursor)
    # Read before the answer begins, so that a bad cursor is refused with a status.
    first = await feed.read(start, _STREAM_BATCH, wait=0)
    return StreamingResponse(
        _stream(feed, start, first),
        media_type="text/event-stream",
        headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"},
    )


async def _stream(feed: Reader, start: int, stretch: Stretch) -> AsyncIterator[str]:
    """An `id` with no data moves the client's cursor without being an event."""
    yield f"retry: 1000\nid: {start}\n\n"
    with suppress(Refusal, *DATABASE_DOWN):  # The client connects again, and is then told the cause.
        while not feed.chassis.stopping.is_set():
            events = "".join(f"id: {position}\ndata: {body}\n\n" for position, body in stretch.events)
            yield events or f": keep-alive\nid: {stretch.end}\n\n"
            stretch = await feed.read(stretch.end, _STREAM_BATCH, _KEEP_ALIVE)
