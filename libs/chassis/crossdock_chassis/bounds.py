"""Bounds on what one request can make a service hold, kept before anything parses it. docs/limits.md states them."""

from array import array
from itertools import accumulate

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from crossdock._limits import in_units

HEAD_LIMIT = 64 * 1024
MOST_VALUES = 500_000
MOST_LEVELS = 200

_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))
_REFUSAL = (
    b'{"error": {"code": "too_large", "remedy": null, '
    b'"message": "the request\'s address and headers are larger than %d KiB"}}' % (HEAD_LIMIT // 1024)
)
_HEAD_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: application/json\r\n"
    b"connection: close\r\ncontent-length: %d\r\n\r\n%b" % (len(_REFUSAL), _REFUSAL)
)
_LINGER_SECONDS, _LINGER_BYTES = 2, 8 * 2**20
"""Closing with bytes unread resets the connection, and the caller may then never see why."""


class BoundedHeads(HttpToolsProtocol):
    """Uvicorn alone would keep an address, a header or a trailer of any length, from a caller with no token."""

    _room = HEAD_LIMIT
    _dropped = 0

    def data_received(self, data: bytes) -> None:
        while data and self._room and not self.transport.is_closing():
            piece, data = data[: self._room], data[self._room :]
            self._room -= len(piece)
            super().data_received(piece)
        if data and not self.transport.is_closing():
            self._drop(len(data))

    def _drop(self, size: int) -> None:
        if not self._dropped:
            self.transport.write(_HEAD_TOO_LARGE)
            self.loop.call_later(_LINGER_SECONDS, self.transport.close)
        self._dropped += size
        if self._dropped > _LINGER_BYTES:
            self.transport.close()

    def on_headers_complete(self) -> None:
        self._room = HEAD_LIMIT
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._room = max(HEAD_LIMIT, 4 * len(body))  # So that a large body soon passes uncut.
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._room = HEAD_LIMIT
        super().on_message_complete()


class JsonShape:
    """Measures JSON as it arrives. Parsed, each `{},` would take 25 times its bytes, and an error about it 300."""

    def __init__(self) -> None:
        self.values = 1
        """An empty list or object counts as two."""
        self.levels = 0
        self._level = 0
        self._in_text = 0
        self._escape = b""

    def feed(self, chunk: bytes) -> None:
        plain = (self._escape + chunk).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" if plain.endswith(b"\\") else b""
        pieces = plain.split(b'"')
        outside = b"".join(pieces[self._in_text :: 2])
        self._in_text ^= (len(pieces) - 1) % 2
        steps = outside.translate(_STEPS, _NOT_BRACKETS)
        self.values += outside.count(b",") + steps.count(1)
        levels = list(accumulate(array("b", steps), initial=self._level))
        self._level, self.levels = levels[-1], max(self.levels, max(levels))


class BoundedBodies:
    def __init__(self, app: ASGIApp, limit: int) -> None:
        self._app = app
        self._limit = limit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        declared, received, shape = int(Headers(scope=scope).get("content-length", 0)), 0, JsonShape()

        async def receive_within_limit() -> Message:
            nonlocal received
            if declared <= self._limit:
                message = await receive()
                received += len(chunk := message.get("body", b""))
                if received <= self._limit:
                    # By now the request has its route. One that takes bytes, such as a file's, has no such field.
                    if getattr(scope.get("route"), "body_field", None):
                        _check(shape, chunk)
                    return message
            raise HTTPException(413, f"the request is larger than {in_units(self._limit)}")

        await self._app(scope, receive_within_limit, send)


def _check(shape: JsonShape, chunk: bytes) -> None:
    if b"\0" in chunk:  # Python would read it as UTF-16 or UTF-32, whose shape this cannot tell.
        raise HTTPException(400, "the request's body is not JSON in UTF-8")
    shape.feed(chunk)
    if shape.levels > MOST_LEVELS:
        raise HTTPException(400, f"the request's body nests more than {MOST_LEVELS} levels deep")
    if shape.values > MOST_VALUES:
        raise HTTPException(413, f"the request's body has more than {MOST_VALUES:,} values")
