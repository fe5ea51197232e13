"""Passes a replica's answer on to the caller, as it comes and no faster than the caller reads."""

import time

from aiohttp import HttpVersion11, web

from crossdock_inference_router.answers import EventStream, WholeAnswer
from crossdock_inference_router.bodies import BYTES_A_TOKEN, Body
from crossdock_inference_router.calls import Call
from crossdock_inference_router.connections import Broken, Cause, Connection
from crossdock_inference_router.errors import NO_RETRY, ApiError
from crossdock_inference_router.holding import stopping
from crossdock_inference_router.uploads import Uploads
from crossdock_proto.resources import describe_duration

REQUEST_ID = "X-Request-Id"
LAST_ON_CONNECTION = web.RequestKey("last_on_connection", bool)

_SMALL = 256 * 1024
"""An answer of up to this size is gathered first, so that a break in it can still be retried."""
# The second keeps an nginx in front of the router from buffering.
_STREAM_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


def broken_off(cause: Cause, silence_limit: float) -> ApiError:
    if cause is Cause.SILENT:
        message = f"the engine sent nothing for {describe_duration(silence_limit)}"
        return ApiError(504, "engine_timeout", message, headers=NO_RETRY)
    if cause is Cause.STOPPING:
        return stopping()
    if cause is Cause.GARBLED:
        return ApiError(502, "engine_error", "the engine's answer is not valid HTTP")
    return ApiError(502, "engine_lost", "the replica stopped before it had answered in full. Try again.")


async def gather(connection: Connection, first: bytes, most: int) -> bytes:
    """The body, or its start if it is longer than `most`."""
    pieces, size = [first], len(first)
    while size <= most and not connection.exhausted:
        pieces.append(await connection.read())
        size += len(pieces[-1])
    return b"".join(pieces)


class Relay:
    """`run` lets `Broken` out only while the caller has been sent nothing, not even a status."""

    __slots__ = ("_body", "_call", "_connection", "_request", "_silence_limit", "_uploads")

    def __init__(
        self,
        request: web.BaseRequest,
        connection: Connection,
        call: Call,
        body: Body,
        uploads: Uploads,
        silence_limit: float,
    ) -> None:
        self._request = request
        self._connection = connection
        self._call = call
        self._body = body
        self._uploads = uploads
        self._silence_limit = silence_limit

    async def run(self, first: bytes) -> web.StreamResponse:
        connection, call = self._connection, self._call
        content_type = connection.content_type.decode("ascii", "ignore") or "application/json"
        headers = {"Content-Type": content_type, REQUEST_ID: call.request_id}
        if content_type.lower().startswith("text/event-stream"):
            return await self._pass_events(first, headers | _STREAM_HEADERS)
        data = first if connection.exhausted else await gather(connection, first, _SMALL)
        call.first_token_at = time.monotonic()
        answer = WholeAnswer(call)
        answer.feed(data)
        if not answer.counted:
            self._estimate_input()
            self._estimate_output(data)
        if not connection.exhausted:
            return await self._pass_long(answer, data, headers)
        call.status = connection.status
        return web.Response(status=connection.status, body=data, headers=headers)

    async def _pass_long(
        self, answer: WholeAnswer, piece: bytes, headers: dict[str, str]
    ) -> web.StreamResponse:
        response = await self._begin(headers)
        try:
            while piece:
                await response.write(piece)
                piece = await self._connection.read()
                answer.feed(piece)
                if not answer.counted:
                    self._estimate_output(piece)
        except Broken as broken:
            self._call.error = broken_off(broken.cause, self._silence_limit).code
            if self._request.transport is not None:  # A cut answer must not pass for a whole one.
                self._request.transport.abort()
        return response

    async def _pass_events(self, first: bytes, headers: dict[str, str]) -> web.StreamResponse:
        connection, call = self._connection, self._call
        self._estimate_input()
        stream = EventStream(call, hide_usage=self._body.lacks_usage)
        events = stream.feed(first)
        while not events and not connection.exhausted:
            events = stream.feed(await connection.read())
        response = await self._begin(headers)
        try:
            while not connection.exhausted:
                if events:
                    await response.write(events)
                events = stream.feed(await connection.read())
            last = stream.flush()
            if not connection.framed and not (stream.ended or stream.answered):
                await response.write(events)
                raise Broken(Cause.LOST)
            events += last
        except Broken as broken:
            events = b""
            if not (stream.ended or call.error):
                error = broken_off(broken.cause, self._silence_limit)
                call.error, events = error.code, error.event(call.operation, stream.events)
        finally:
            call.finished = stream.ended
        await response.write_eof(events)
        return response

    async def _begin(self, headers: dict[str, str]) -> web.StreamResponse:
        self._uploads.drop(self._body, self._call.caller.team)
        self._call.status = self._connection.status
        response = web.StreamResponse(status=self._connection.status, headers=headers)
        # HTTP/1.0 has no chunks, so only closing ends the answer.
        if self._request.version < HttpVersion11 or LAST_ON_CONNECTION in self._request:
            response.force_close()
        await response.prepare(self._request)
        return response

    def _estimate_input(self) -> None:
        call = self._call
        call.input_tokens, call.output_tokens, call.estimated = self._body.estimate_tokens(), 0, True

    def _estimate_output(self, piece: bytes) -> None:
        if self._call.operation != "embeddings":
            self._call.output_tokens += len(piece) // BYTES_A_TOKEN
