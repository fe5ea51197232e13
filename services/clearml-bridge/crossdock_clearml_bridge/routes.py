"""The client's API host. Whatever goes wrong, the answer is in its envelope."""

import logging
from collections.abc import Iterable
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from crossdock_chassis import bounds
from crossdock_chassis.database import DATABASE_DOWN
from crossdock_chassis.dependencies import provided
from crossdock_chassis.problems import (
    Forbidden,
    Invalid,
    Refusal,
    TooLarge,
    Unauthenticated,
    Unavailable,
    describe_errors,
)
from crossdock_clearml_bridge import envelope, logins
from crossdock_clearml_bridge.calls import Body, Call, Calls
from crossdock_clearml_bridge.envelope import Json
from crossdock_proto.routes import CLEARML

log = logging.getLogger(__name__)

LARGEST_CALL = 16 * 2**20
"""The client splits its batches at 15 MiB."""
_FROM_ANYONE = 64 * 1024
"""No more than this is read before the gateway has vouched for the caller."""
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]

router = APIRouter(include_in_schema=False)
calls = Calls()


def joined(each: Iterable[Calls]) -> Calls:
    return Calls({name: answerer for some in (calls, *each) for name, answerer in some.items()})


@calls.on("auth.login")
async def log_in(call: Call, body: Body) -> Json:
    await call.api.identity()
    return {"token": logins.wrapped(call.api.token)}


@router.api_route(f"{CLEARML}/api/{{path:path}}", methods=_METHODS)
async def answer_call(path: str, request: Request, known: Annotated[Calls, provided(Calls)]) -> Response:
    """The path is the call's name, after a version that makes no difference."""
    name = path.rpartition("/")[2][:100]
    try:
        call = Call.of(request)
        if name not in known:
            raise envelope.Unsupported(
                f"Crossdock does not support ClearML's call {name}",
                "docs/clearml.md lists those that it does.",
            )
        kind, answerer = known[name]
        reply = envelope.answer(name, await answerer(call, kind.read(await _read(call, request))))
    except Exception as error:
        reply = envelope.refusal(name, _as_refusal(name, error))
    return Response(envelope.written(reply), reply["meta"]["result_code"], media_type="application/json")


async def _read(call: Call, request: Request) -> bytes:
    body, shape = bytearray(), bounds.JsonShape()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _FROM_ANYONE:
            await call.api.identity()
        if len(body) > LARGEST_CALL:
            raise TooLarge(f"the call is larger than {LARGEST_CALL // 2**20} MiB")
        if request.headers.get("content-type") != "application/json-lines":
            shape.feed(chunk)
    if shape.values > bounds.MOST_VALUES:
        raise TooLarge(f"the call has more than {bounds.MOST_VALUES:,} values")
    return bytes(body)


def _as_refusal(name: str, error: Exception) -> Refusal:
    match error:
        case Unauthenticated() if name != "auth.login":
            # After 401 the client logs in again, and if that fails too it repeats both for ever.
            return Forbidden(error.problem.message, error.problem.remedy)
        case Refusal():
            return error
        case ValidationError():
            return Invalid(describe_errors(error.errors()))
        case ClientDisconnect():
            return Invalid("the request was cut short")
        case _ if isinstance(error, DATABASE_DOWN):
            return Unavailable("the bridge's storage does not answer", "Try again shortly.")
    log.error("a call failed", exc_info=error, extra={"call": name})
    return envelope.Broken("internal error; the log of clearml-bridge has the cause")
