"""Passes an HTTP request on and its answer back, both as streams, for as long as the caller stays."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable

import aiohttp
from starlette.requests import Request
from starlette.types import Scope, Send
from yarl import URL

Body = bytes | AsyncIterator[bytes] | None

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


def target_of(scope: Scope) -> str:
    """The path and query, as the caller spelled them."""
    return str((scope["raw_path"] + b"?" + scope["query_string"]).decode("latin-1").removesuffix("?"))


def headers_of(scope: Scope) -> list[tuple[str, str]]:
    return [
        (name.decode(), value.decode("latin-1"))
        for name, value in scope["headers"]
        if name not in _HOP_BY_HOP
    ]


async def ask(
    client: aiohttp.ClientSession, method: str, url: URL, headers: list[tuple[str, str]], body: Body
) -> aiohttp.ClientResponse:
    return await client.request(
        method,
        url,
        headers=headers,
        data=body,
        timeout=_TIMEOUT,
        allow_redirects=False,
        auto_decompress=False,
        skip_auto_headers=("Accept-Encoding", "Content-Type"),
    )


async def forward(
    request: Request,
    send: Send,
    answer_to: Callable[[Body], Awaitable[aiohttp.ClientResponse]],
    withheld: tuple[bytes, ...] = (),
) -> None:
    """The answer's headers whose names start with one of `withheld` are left out."""
    body_read = asyncio.Event()

    async def stream_body() -> AsyncIterator[bytes]:
        async for chunk in request.stream():
            yield chunk
        body_read.set()

    async def caller_leaves() -> None:
        await body_read.wait()
        await request.receive()

    async def ask_and_relay() -> None:
        await _relay(await answer_to(body), send, withheld)

    body: Body = stream_body()
    if (
        "transfer-encoding" not in request.headers
        and int(request.headers.get("content-length", 0)) <= _BUFFERED
    ):
        body = await request.body() or None
        body_read.set()
    await unless_caller_leaves(ask_and_relay(), caller_leaves())


async def unless_caller_leaves(answering: Awaitable[None], departure: Awaitable[object]) -> None:
    relay, leaving = asyncio.ensure_future(answering), asyncio.ensure_future(departure)
    try:
        await asyncio.wait((relay, leaving), return_when=asyncio.FIRST_COMPLETED)
        if relay.done():
            relay.result()
    finally:
        relay.cancel()
        leaving.cancel()


async def _relay(answer: aiohttp.ClientResponse, send: Send, withheld: tuple[bytes, ...]) -> None:
    async with answer:
        lowered = ((name.lower(), value) for name, value in answer.raw_headers)
        kept = [
            (name, value) for name, value in lowered if not (name in _HOP_BY_HOP or name.startswith(withheld))
        ]
        await send({"type": "http.response.start", "status": answer.status, "headers": kept})
        try:
            async for chunk in answer.content.iter_any():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        except (aiohttp.ClientError, TimeoutError):
            return  # An answer left unfinished makes the server drop the connection, so the caller knows.
    await send({"type": "http.response.body"})
