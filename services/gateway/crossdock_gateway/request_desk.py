"""Answers requests that come over NATS. Each goes through the front door, so it has the rights of an HTTP call."""

import asyncio
import logging
from collections.abc import Callable

from nats.aio.msg import Msg
from starlette.responses import Response
from starlette.types import ASGIApp, Message

from crossdock_chassis.bus import BUS_ERRORS
from crossdock_chassis.loops import cancel
from crossdock_chassis.problems import Refusal, Unavailable
from crossdock_chassis.service import Chassis
from crossdock_gateway import request_reading
from crossdock_gateway.audit.sources import OVER_NATS
from crossdock_gateway.front_door import FrontDoor
from crossdock_proto.base import ErrorBody, Problem
from crossdock_proto.requests import REPLY_PREFIX, REQUEST_SUBJECTS, TaskReceipt

log = logging.getLogger(__name__)

MOST_AT_ONCE = 256
_PATIENCE = 30
_STOP_GRACE = 5
_LONGEST_TEXT = 2000
"""A refusal may quote what it refuses, and a reply must fit in a message."""
_AGAIN = "Send it again shortly, with the same Idempotency-Key."
_INTERNAL = Problem(code="internal", message="internal error; the gateway's log has the cause")


class RequestDesk:
    def __init__(self, chassis: Chassis, door_to: Callable[[ASGIApp], FrontDoor]) -> None:
        self._chassis = chassis
        self._door = door_to(Response(status_code=404))  # No request is for the gateway's own routes.
        self._in_hand: set[asyncio.Task[None]] = set()

    def open(self) -> None:
        self._chassis.bus.listen(REQUEST_SUBJECTS, self._take, shared=True)
        self._chassis.exits.push_async_callback(self._finish)

    async def _take(self, request: Msg) -> None:
        if not request_reading.is_inbox(request.reply):
            log.warning("dropped a request: it has no plain reply subject that begins with %s", REPLY_PREFIX)
        elif self._chassis.stopping.is_set():
            await self._reply(request, Unavailable("the gateway is stopping", _AGAIN).problem)
        elif len(self._in_hand) >= MOST_AT_ONCE:
            busy = Unavailable(f"the gateway has {MOST_AT_ONCE} requests in hand", _AGAIN)
            await self._reply(request, busy.problem)
        else:
            serving = asyncio.create_task(self._serve(request))
            self._in_hand.add(serving)
            serving.add_done_callback(self._in_hand.discard)

    async def _serve(self, request: Msg) -> None:
        try:
            post = request_reading.read(request.subject, request.headers or {}, request.data)
            async with asyncio.timeout(_PATIENCE):
                answer = await _call(self._door, post)
        except Refusal as refusal:
            answer = refusal.problem
        except TimeoutError:
            answer = Unavailable(f"the request was not done in {_PATIENCE} s", _AGAIN).problem
        except Exception:
            log.exception("a request failed")
            answer = _INTERNAL
        await self._reply(request, answer)

    async def _reply(self, request: Msg, answer: TaskReceipt | Problem) -> None:
        if isinstance(answer, Problem):
            log.info("refused a request", extra={"code": answer.code})  # Its message may quote the body.
            cut = {name: text and text[:_LONGEST_TEXT] for name, text in answer}
            written = ErrorBody(error=Problem.read(cut)).model_dump_json()
        else:
            written = answer.model_dump_json()
        try:
            # Not `request.respond`, which would send the request's headers back, with the token.
            await self._chassis.bus.client.publish(request.reply, written.encode())
        except BUS_ERRORS as error:
            log.warning("a request's reply was lost: %r", error)

    async def _finish(self) -> None:
        if self._in_hand:
            await asyncio.wait(self._in_hand, timeout=_STOP_GRACE)
        await cancel(self._in_hand)


async def _call(app: ASGIApp, post: request_reading.Post) -> TaskReceipt | Problem:
    unread: asyncio.Queue[Message] = asyncio.Queue()
    unread.put_nowait({"type": "http.request", "body": post.body})
    answer: list[Message] = []

    async def keep(part: Message) -> None:
        answer.append(part)

    headers = post.headers | {"content-length": str(len(post.body))}
    scope = {
        "type": "http",
        OVER_NATS: True,
        "method": "POST",
        "path": post.path,
        "raw_path": post.path.encode(),
        "query_string": b"",
        "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
    }
    await app(scope, unread.get, keep)
    if answer[-1].get("more_body"):
        raise Unavailable("the scheduler's answer was cut short", _AGAIN)
    body = b"".join(part.get("body", b"") for part in answer)
    return TaskReceipt.read(body) if answer[0]["status"] < 300 else ErrorBody.read(body).error
