"""Which team a token speaks for."""

import asyncio
import hashlib
import time
from contextlib import suppress

from nats.aio.msg import Msg
from pydantic import ValidationError

from crossdock_chassis.keys import Keys
from crossdock_chassis.peers import Standings
from crossdock_chassis.problems import Unauthenticated, Unavailable
from crossdock_inference_router.mirror import Mirror
from crossdock_proto.base import now
from crossdock_proto.events import AttemptState
from crossdock_proto.identity import TOKEN_PREFIX, KeyHash
from crossdock_proto.messages import Message

_RECHECK = 2.0
"""Seconds for which an attempt that was found alive is taken to be."""
_MOST_ATTEMPTS = 50_000
_REMEDY = "Get one with `crossdock token create`, and give it as the API key."


class Callers:
    def __init__(self, hashes: Mirror[KeyHash], keys: Keys, standings: Standings) -> None:
        self._hashes = hashes
        self._keys = keys
        self._standings = standings
        self._alive_until: dict[str, float] = {}

    async def team_of(self, authorization: str) -> str:
        scheme, _, token = authorization.partition(" ")
        token = token.strip()
        if scheme.lower() != "bearer" or not token:
            raise Unauthenticated("the request has no token", _REMEDY)
        if not token.isascii():
            raise Unauthenticated("the token is not valid", _REMEDY)
        if token.startswith(TOKEN_PREFIX):
            return await self._team_of_user(token)
        identity = self._keys.verify(token)
        if identity.kind != "attempt" or identity.attempt_id is None:
            raise Unauthenticated("only a user's or a task's token can call an endpoint", _REMEDY)
        await self._require_live(identity.attempt_id)
        return identity.team

    async def hear_attempt_ended(self, delivery: Msg) -> None:
        with suppress(ValidationError):
            self._alive_until.pop(AttemptState.read(Message.read(delivery.data).data).id, None)

    async def _team_of_user(self, token: str) -> str:
        known = await self._hashes.find(hashlib.sha256(token.encode()).hexdigest())
        if known is None:
            raise Unauthenticated("the token is not valid, or has been revoked", _REMEDY)
        if known.expires_at is not None and known.expires_at <= now():
            raise Unauthenticated("the token has expired", _REMEDY)
        return known.team

    async def _require_live(self, attempt_id: str) -> None:
        """While the scheduler is silent, an attempt that was last seen alive passes and any other waits."""
        if time.monotonic() < self._alive_until.get(attempt_id, 0):
            return
        seen_alive = attempt_id in self._alive_until
        try:
            async with asyncio.timeout(1 if seen_alive else 10):
                await self._standings.require_live(attempt_id)
        except Unauthenticated:
            self._alive_until.pop(attempt_id, None)
            raise
        except (Unavailable, TimeoutError):
            if attempt_id not in self._alive_until:
                raise Unavailable("the scheduler does not answer", "Try again shortly.") from None
        if len(self._alive_until) >= _MOST_ATTEMPTS:
            del self._alive_until[next(iter(self._alive_until))]
        self._alive_until[attempt_id] = time.monotonic() + _RECHECK
