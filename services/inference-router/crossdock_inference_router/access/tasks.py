"""Whom a signed token speaks for: a running task, or a user who chats through the gateway."""

import asyncio
import time
from contextlib import suppress

from nats.aio.msg import Msg
from pydantic import ValidationError

from crossdock_chassis.keys import Keys
from crossdock_chassis.peers import Standings
from crossdock_chassis.problems import Unauthenticated, Unavailable
from crossdock_inference_router.access.refusals import REMEDY
from crossdock_inference_router.calls import Caller
from crossdock_proto.events import AttemptState
from crossdock_proto.messages import Message

_RECHECK = 0.8
"""Seconds for which an attempt that was found alive is taken to be."""
_RECHECK_IN_OUTAGE = 3.0
_MOST_ATTEMPTS = 50_000


class Tasks:
    def __init__(self, keys: Keys, standings: Standings) -> None:
        self._keys = keys
        self._standings = standings
        self._alive_until: dict[str, float] = {}

    async def identify(self, token: str) -> Caller:
        try:
            identity = self._keys.verify(token)
        except Unauthenticated:
            raise Unauthenticated("the API key is not one of Crossdock's", REMEDY) from None
        if identity.kind == "user":
            return Caller(identity.team, "user", identity.name)
        if identity.kind != "attempt" or identity.attempt_id is None:
            raise Unauthenticated("only a key, or a user's or a task's token, can call an endpoint", REMEDY)
        await self._require_live(identity.attempt_id)
        return Caller(identity.team, "task", identity.name)

    async def hear_attempt_ended(self, delivery: Msg) -> None:
        with suppress(ValidationError):
            self._alive_until.pop(AttemptState.read(Message.read(delivery.data).data).id, None)

    async def _require_live(self, attempt_id: str) -> None:
        """While the scheduler is silent, an attempt that was last seen alive passes and any other waits."""
        if time.monotonic() < self._alive_until.get(attempt_id, 0):
            return
        if seen_alive := attempt_id in self._alive_until:
            self._trust(attempt_id, _RECHECK)  # The task's other requests need not ask as well.
        try:
            async with asyncio.timeout(1 if seen_alive else 10):
                await self._standings.require_live(attempt_id, max_age=0)
        except Unauthenticated:
            self._alive_until.pop(attempt_id, None)
            raise
        except (Unavailable, TimeoutError):
            if attempt_id not in self._alive_until:
                raise Unavailable("the scheduler does not answer", "Try again shortly.") from None
            self._trust(attempt_id, _RECHECK_IN_OUTAGE)
        else:
            if not seen_alive:
                self._trust(attempt_id, _RECHECK)

    def _trust(self, attempt_id: str, seconds: float) -> None:
        if attempt_id not in self._alive_until and len(self._alive_until) >= _MOST_ATTEMPTS:
            del self._alive_until[next(iter(self._alive_until))]
        self._alive_until[attempt_id] = time.monotonic() + seconds
