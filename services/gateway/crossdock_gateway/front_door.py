"""Checks every API request's token, then hands the request to the service that owns its route."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

import aiohttp
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from yarl import URL

from crossdock_chassis.batching import Batcher
from crossdock_chassis.database import DATABASE_DOWN
from crossdock_chassis.dependencies import missing_token
from crossdock_chassis.problems import Refusal, Unauthenticated, Unavailable
from crossdock_chassis.service import Chassis
from crossdock_chassis.web import answer_to
from crossdock_gateway import public, tokens
from crossdock_proto import routes
from crossdock_proto.identity import TOKEN_PREFIX

_HOP_BY_HOP = frozenset(
    {
        b"connection",
        b"keep-alive",
        b"transfer-encoding",
        b"te",
        b"upgrade",
        b"expect",
        b"host",
        b"proxy-authorization",
    }
)
_BUFFERED = 1024 * 1024
"""A body up to this size is read whole; a larger one streams."""
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=3, sock_read=600)
_FEED = f"{routes.API}/events"
"""A request under it stays open and carries news, so its token is checked again and again."""
_RECHECK_PERIOD = 2


class FrontDoor:
    def __init__(self, own_routes: ASGIApp, chassis: Chassis) -> None:
        self._own_routes = own_routes
        self._chassis = chassis
        self._identify = Batcher(partial(tokens.identify, chassis.database))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        if not path.startswith(f"{routes.API}/") or path in public.PATHS:
            return await self._own_routes(scope, receive, send)
        try:
            token = await self._authenticate(MutableHeaders(scope=scope))
            if (service := routes.owner(path)) != "gateway":
                if path.startswith(_FEED):
                    return await self._forward_while_valid(token, service, Request(scope, receive), send)
                return await self._forward(service, Request(scope, receive), send)
        except (Refusal, ClientDisconnect, *DATABASE_DOWN) as error:
            return await answer_to(error)(scope, receive, send)
        return await self._own_routes(scope, receive, send)

    async def _authenticate(self, headers: MutableHeaders) -> str:
        """Takes out a user's token and puts in a signed identity, so that the token goes no further."""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise missing_token()
        headers["authorization"] = f"Bearer {await self._signed(token)}"
        return token

    async def _signed(self, token: str) -> str:
        if token.startswith(TOKEN_PREFIX):
            if (identity := await self._identify(token)) is None:
                raise Unauthenticated(
                    "the token is unknown, expired or revoked",
                    "Ask a team admin to run `crossdock token create`.",
                )
            return self._chassis.keys.sign(identity)
        self._chassis.keys.verify(token)
        return token

    async def _forward_while_valid(self, token: str, service: str, request: Request, send: Send) -> None:
        answering = False

        async def note_and_send(message: Message) -> None:
            nonlocal answering
            answering = True
            await send(message)

        forward = asyncio.create_task(self._forward(service, request, note_and_send))
        watch = asyncio.create_task(self._watch(token))
        try:
            await asyncio.wait((forward, watch), return_when=asyncio.FIRST_COMPLETED)
        finally:
            forward.cancel()
            watch.cancel()
        if forward.done():
            return forward.result()
        if not answering:
            raise watch.result()
        await asyncio.wait((forward,))
        await send({"type": "http.response.body"})  # The caller learns why when it connects again.
        return None

    async def _watch(self, token: str) -> Exception:
        """Returns the cause once the token no longer holds or cannot be checked, or the gateway stops."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._chassis.stopping.wait(), _RECHECK_PERIOD)
                return Unavailable("the gateway is stopping", "Try again shortly.")
            try:
                if attempt_id := self._chassis.keys.verify(await self._signed(token)).attempt_id:
                    await self._chassis.standings.require_live(attempt_id)
            except (Refusal, *DATABASE_DOWN) as error:
                return error

    async def _forward(self, service: str, request: Request, send: Send) -> None:
        body_read = asyncio.Event()

        async def stream_body() -> AsyncIterator[bytes]:
            async for chunk in request.stream():
                yield chunk
            body_read.set()

        async def caller_leaves() -> None:
            await body_read.wait()
            await request.receive()

        body: bytes | AsyncIterator[bytes] | None = stream_body()
        if (
            "transfer-encoding" not in request.headers
            and int(request.headers.get("content-length", 0)) <= _BUFFERED
        ):
            body = await request.body() or None
            body_read.set()
        relay = asyncio.create_task(self._relay(service, request, body, send))
        leaving = asyncio.create_task(caller_leaves())
        try:
            await asyncio.wait((relay, leaving), return_when=asyncio.FIRST_COMPLETED)
            if relay.done():
                relay.result()
        finally:
            relay.cancel()
            leaving.cancel()

    async def _relay(
        self, service: str, request: Request, body: bytes | AsyncIterator[bytes] | None, send: Send
    ) -> None:
        scope = request.scope
        target = (scope["raw_path"] + b"?" + scope["query_string"]).decode("latin-1").removesuffix("?")
        headers = [
            (name.decode(), value.decode("latin-1"))
            for name, value in scope["headers"]
            if name not in _HOP_BY_HOP
        ]
        try:
            answer = await self._chassis.session.request(
                request.method,
                URL(self._chassis.peers.url(service) + target, encoded=True),
                headers=headers,
                data=body,
                timeout=_TIMEOUT,
                allow_redirects=False,
                auto_decompress=False,
                skip_auto_headers=("Accept-Encoding", "Content-Type"),
            )
        except (aiohttp.ClientError, TimeoutError):
            raise Unavailable(f"{service} does not answer", "Try again shortly.") from None
        async with answer:
            kept = [
                (name.lower(), value) for name, value in answer.raw_headers if name.lower() not in _HOP_BY_HOP
            ]
            await send({"type": "http.response.start", "status": answer.status, "headers": kept})
            try:
                async for chunk in answer.content.iter_any():
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            except (aiohttp.ClientError, TimeoutError):
                return  # An answer left unfinished makes the server drop the connection, so the caller knows.
        await send({"type": "http.response.body"})
