"""Takes in bodies, within bounds on the size and time of each and on the memory of all."""

import asyncio

from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError

from crossdock_inference_router.bodies import Body
from crossdock_inference_router.errors import ApiError
from crossdock_inference_router.room import Room
from crossdock_inference_router.settings import RouterSettings
from crossdock_proto.resources import describe_duration


class Uploads:
    def __init__(self, settings: RouterSettings) -> None:
        self._room = Room(settings.body_memory)
        """For bytes that have arrived. A stated length reserves nothing, so a caller cannot take room for free."""
        self._limit = settings.body_limit
        self._timeout = settings.caller_timeout

    async def receive(self, request: web.BaseRequest, operation: str, team: str) -> Body:
        """The body counts against the memory until it is given to `drop`."""
        if (request.content_length or 0) > self._limit:
            raise self._too_large()
        pieces: list[bytes] = []
        try:
            if request.content.is_eof():
                self._keep(pieces, request.content.read_nowait(), 0, team)
            if not request.content.at_eof():
                await self._await_rest(request, pieces, team)
            return Body(b"".join(pieces), operation)
        except BaseException as error:
            self._room.give_back(team, sum(map(len, pieces)))
            pieces.clear()
            if isinstance(error, web.RequestPayloadError | HttpProcessingError):
                raise ApiError(
                    400, "invalid", "the request's body is not encoded as its headers say"
                ) from None
            raise

    def drop(self, body: Body, team: str) -> None:
        self._room.give_back(team, body.size)
        body.forget()

    async def _await_rest(self, request: web.BaseRequest, pieces: list[bytes], team: str) -> None:
        if request.version >= HttpVersion11 and request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        size = sum(map(len, pieces))
        try:
            async with asyncio.timeout(self._timeout):
                while piece := await request.content.readany():
                    size = self._keep(pieces, piece, size, team)
        except TimeoutError:
            message = f"the request's body did not arrive within {describe_duration(self._timeout)}"
            raise ApiError(408, "upload_timeout", message) from None

    def _keep(self, pieces: list[bytes], piece: bytes, size: int, team: str) -> int:
        if size + len(piece) > self._limit:
            raise self._too_large()
        if not self._room.take(team, len(piece)):
            message = f'team "{team}" has used its share of the {self._room} for bodies. Try again shortly.'
            raise ApiError(503, "overloaded", message)
        pieces.append(piece)
        return size + len(piece)

    def _too_large(self) -> ApiError:
        return ApiError(413, "too_large", f"the request is larger than {self._limit / 2**20:g} MiB")
