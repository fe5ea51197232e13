"""Records a change before it is passed on, so that no crash can leave one without an entry."""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import QueryParams
from starlette.types import Message, Scope, Send

from crossdock_chassis.batching import Batcher
from crossdock_chassis.database import DATABASE_DOWN, Database
from crossdock_chassis.dependencies import provided
from crossdock_chassis.problems import Refusal
from crossdock_gateway.audit import actions, sources, store
from crossdock_gateway.audit.actions import Change
from crossdock_gateway.audit.store import Actor, Entry
from crossdock_proto.audit import DRY_RUN_HEADER, Outcome
from crossdock_proto.base import Slug
from crossdock_proto.identity import Identity

log = logging.getLogger(__name__)

MOST_REFUSED_SIGN_INS = 60
"""Recorded in a minute by one replica. Anyone can cause one, and must not be able to fill the disk."""

_READ_OF_ANSWER = 64 * 1024
_FOR_ANY_TEAM = ("member.", "token.")
"""The actions for which an operator may name another team."""
_DRY_RUN = DRY_RUN_HEADER.lower().encode()
_TEAM: TypeAdapter[str] = TypeAdapter(Slug)


class _Answer:
    """Passes an answer on, and keeps its status and its start."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self.status: int | None = None
        self.dry_run = False
        self.start = b""

    def __call__(self, message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            self.dry_run = any(name == _DRY_RUN for name, _ in message["headers"])
        else:
            self.start += message.get("body", b"")[: _READ_OF_ANSWER - len(self.start)]
        return self._send(message)


class Auditor:
    def __init__(self, db: Database, proxies: Sequence[sources.Network]) -> None:
        self._proxies = proxies
        self._add = Batcher(partial(store.add, db))
        self._settle = Batcher(partial(store.settle, db))
        self._minute, self._refused = 0, 0

    def actor(self, scope: Scope, who: Identity | None, token_sha256: str | None, browser: bool) -> Actor:
        if scope.get(sources.OVER_NATS):
            return Actor("nats", None, who, token_sha256)
        return Actor(
            "browser" if browser else "token", sources.address_of(scope, self._proxies), who, token_sha256
        )

    async def record(
        self, actor: Actor, scope: Scope, answer_with: Callable[[Send], Awaitable[None]], send: Send
    ) -> None:
        """If the entry cannot be written, this raises and the request goes no further."""
        change, team = Change.asked(scope["method"], scope["path"]), actor.identity and actor.identity.team
        entry = _in_team(Entry(actor, team or None, change, "unknown"), QueryParams(scope["query_string"]))
        number, answer = await self._add(entry), _Answer(send)
        try:
            await answer_with(answer)
        except Refusal as refusal:
            answer.status = refusal.status
            raise
        finally:
            if answer.status is not None:
                try:
                    await self._settle((number, _settled(entry, answer.status, answer)))
                except DATABASE_DOWN as error:
                    log.warning("entry %d of the audit log has no outcome: %r", number, error)

    async def refused_sign_in(self, scope: Scope, details: Mapping[str, str], refusal: Refusal) -> None:
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute, self._refused = minute, 0
        self._refused += 1
        if self._refused <= MOST_REFUSED_SIGN_INS:
            actor, change = (
                self.actor(scope, None, None, browser=True),
                Change("sign-in.create", None, details),
            )
            await self._add(Entry(actor, None, change, _outcome(refusal.status), refusal.status))
        elif self._refused == MOST_REFUSED_SIGN_INS + 1:
            log.warning(
                "over %d refused sign-ins in a minute; the rest are not recorded", MOST_REFUSED_SIGN_INS
            )


TheAuditor = Annotated[Auditor, provided(Auditor)]


def _outcome(status: int) -> Outcome:
    return "done" if status < 400 else "refused" if status < 500 else "failed"


def _settled(entry: Entry, status: int, answer: _Answer) -> Entry:
    fields = actions.fields_of(answer.start) if status < 300 else {}
    change = entry.change.answered(fields)
    if answer.dry_run:
        change = replace(entry.change, details={"dry_run": "true"})
    return _in_team(Entry(entry.actor, entry.team, change, _outcome(status), status), fields)


def _in_team(entry: Entry, named: Mapping[str, object]) -> Entry:
    """What an operator does to a team's members and tokens is in that team's log."""
    who = entry.actor.identity
    if not (who and who.operator and entry.change.action.startswith(_FOR_ANY_TEAM)):
        return entry
    try:
        return replace(entry, team=_TEAM.validate_python(named.get("team")))
    except ValidationError:
        return entry
