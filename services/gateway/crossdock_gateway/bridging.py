"""Passes what the `clearml` package sends on to clearml-bridge, unread. The bridge comes back in by the front door."""

import asyncio
import time

import aiohttp
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from yarl import URL

from crossdock_gateway import forwarding
from crossdock_gateway.front_door import NOT_PASSED_OUT, guarded
from crossdock_proto.browsers import PROOF_HEADER
from crossdock_proto.routes import CLEARML

_OF_A_BROWSER = ("cookie", PROOF_HEADER.lower())
# Plain text, since that client repeats a request for ever if the answer is JSON of another shape than its own.
_ABSENT = "This installation of Crossdock does not run clearml-bridge.", 404
_DOWN = "clearml-bridge does not answer. Try again shortly.", 503
_UPLOAD_PATIENCE = 20
"""Seconds. The client tries an upload three times with no pause, and then goes on without its model."""


class Bridging:
    def __init__(self, gateway: ASGIApp, session: aiohttp.ClientSession, bridge_url: str | None) -> None:
        self._gateway = gateway
        self._session = session
        self._bridge_url = bridge_url

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["raw_path"].startswith(f"{CLEARML}/".encode()):
            return await self._gateway(scope, receive, send)
        send = guarded(send, for_browser=False, disposition=None)
        if self._bridge_url is None:
            return await PlainTextResponse(*_ABSENT)(scope, receive, send)
        url = URL(self._bridge_url.rstrip("/") + forwarding.target_of(scope), encoded=True)
        headers = [pair for pair in forwarding.headers_of(scope) if pair[0] not in _OF_A_BROWSER]
        # After a proxy's own, which count first. With them the bridge tells the caller where its files are.
        headers += [
            ("x-forwarded-proto", scope["scheme"]),
            ("x-forwarded-host", Headers(scope=scope).get("host", "")),
        ]
        uploads = scope["method"] == "POST" and scope["path"].startswith(f"{CLEARML}/files")
        deadline = time.monotonic() + (_UPLOAD_PATIENCE if uploads else 0)

        async def ask(body: forwarding.Body) -> aiohttp.ClientResponse:
            while True:
                try:
                    return await forwarding.ask(self._session, scope["method"], url, headers, body)
                except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):  # Nothing was sent.
                    if time.monotonic() > deadline:
                        raise
                await asyncio.sleep(0.5)

        try:
            await forwarding.forward(Request(scope, receive), send, ask, NOT_PASSED_OUT)
        except (aiohttp.ClientError, TimeoutError, ClientDisconnect):
            await PlainTextResponse(*_DOWN)(scope, receive, send)
        return None
