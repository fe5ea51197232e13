"""Hears the events on one subscription, while anyone listens, and hands each listener its team's hints."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from nats.aio.msg import Msg

from crossdock_chassis.bus import BUS_ERRORS, Bus
from crossdock_gateway.changes.hints import Hint, concerns_all_teams, hints_of
from crossdock_proto.browsers import ChangeHint, ChangeHints, ChangeKind
from crossdock_proto.messages import Message

log = logging.getLogger(__name__)

EVENTS = "crossdock.v1.from.*.event.>"
MOST_IDS = 100
"""Of one kind in one message. More become "any"."""
_MOST_UNREAD = 2000
_LATE = (0.5, 3)
"""Seconds after which a late hint is given: when the other service has usually applied the event, and again."""
_WATCH_PERIOD = 0.5


class Listener:
    """Hints pile up here as sets, so one that is slow to read takes no more room."""

    def __init__(self) -> None:
        self.news = asyncio.Event()
        self._stale: dict[ChangeKind, set[str] | None] = {}

    def add(self, hint: Hint) -> None:
        ids = self._stale.setdefault(hint.kind, set())
        if ids is not None and hint.id is not None:
            ids.add(hint.id)
        if hint.id is None or (ids is not None and len(ids) > MOST_IDS):
            self._stale[hint.kind] = None
        self.news.set()

    def take(self) -> ChangeHints:
        stale, self._stale = self._stale, {}
        self.news.clear()
        if "all" in stale:
            stale = {"all": None}
        return ChangeHints(
            changes=[ChangeHint(kind=kind, ids=sorted(ids or ())) for kind, ids in stale.items()]
        )


class Hub:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._listeners: dict[str, set[Listener]] = {}
        self._wanted = asyncio.Event()
        self.hearing = asyncio.Event()

    @contextmanager
    def listener(self, team: str) -> Iterator[Listener]:
        listener = Listener()
        self._listeners.setdefault(team, set()).add(listener)
        self._wanted.set()
        try:
            yield listener
        finally:
            self._listeners[team].remove(listener)
            if not self._listeners[team]:
                del self._listeners[team]
            if not self._listeners:
                self._wanted.clear()

    async def run(self) -> None:
        await self._bus.connected.wait()
        while True:
            await self._wanted.wait()
            await self._hear_while_wanted()

    async def _hear_while_wanted(self) -> None:
        client = self._bus.client

        async def hear(message: Msg) -> None:
            # Far below the count at which the client would drop messages without a word.
            if subscription.pending_msgs > _MOST_UNREAD:
                self._give(None, Hint("all"))
            else:
                self._hear(message)

        subscription = await client.subscribe(EVENTS, cb=hear)
        try:
            heard_since = None
            while self._wanted.is_set():
                if client.is_connected and (connection := client.stats["reconnects"]) != heard_since:
                    with suppress(*BUS_ERRORS):
                        await client.flush()
                        heard_since = connection
                        self._give(None, Hint("all"))
                        self.hearing.set()
                await asyncio.sleep(_WATCH_PERIOD)
        finally:
            self.hearing.clear()
            with suppress(*BUS_ERRORS):
                await subscription.unsubscribe()

    def _hear(self, message: Msg) -> None:
        try:
            *_, noun, verb, scope = message.subject.split(".")
            name = f"{noun}.{verb}"
            if scope not in self._listeners and not concerns_all_teams(name):
                return
            event = Message.read(message.data)
            hints = hints_of(name, event)
        except (ValueError, KeyError):
            log.warning("passed over an event that cannot be read", extra={"subject": message.subject})
            return
        for hint in hints:
            team = None if hint.for_all_teams else event.team or ""
            if hint.late:
                for delay in _LATE:
                    asyncio.get_running_loop().call_later(delay, self._give, team, hint)
            else:
                self._give(team, hint)

    def _give(self, team: str | None, hint: Hint) -> None:
        """With no team, to all."""
        for listeners in self._listeners.values() if team is None else [self._listeners.get(team, set())]:
            for listener in listeners:
                listener.add(hint)
