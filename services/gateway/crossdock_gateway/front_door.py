"""Checks who every API request is from, then hands the request to the service that owns its route."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import aiohttp
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from yarl import URL

from crossdock_chassis.database import DATABASE_DOWN
from crossdock_chassis.problems import Forbidden, Refusal, Unavailable
from crossdock_chassis.service import Chassis
from crossdock_chassis.web import answer_to
from crossdock_gateway import forwarding, public, tokens
from crossdock_gateway.admitting import SIGNED_IN, Admitter, SignedIn
from crossdock_gateway.audit import actions
from crossdock_gateway.audit.recording import Auditor
from crossdock_gateway.owners import Owners
from crossdock_gateway.sign_in import tickets
from crossdock_gateway.vault import Vault
from crossdock_proto import routes
from crossdock_proto.browsers import PROOF_HEADER

_FEEDS = (f"{routes.API}/events", f"{routes.API}/changes", f"{routes.API}/launchers/news")
"""A request under these stays open and carries news, so its caller is checked again and again."""
_RECHECK_PERIOD = 2
_CREDENTIALS = frozenset({b"authorization", b"cookie", PROOF_HEADER.lower().encode()})
_INERT = [
    (b"content-security-policy", b"sandbox; default-src 'none'"),
    (b"x-content-type-options", b"nosniff"),
]
"""On every answer, whatever its service says: none may run in the origin that keeps the proof."""
NOT_PASSED_OUT = (b"set-cookie", b"clear-site-data", *(name for name, _ in _INERT))

Admit = Callable[[], Awaitable[tuple[str, str | SignedIn]]]


class FrontDoor:
    def __init__(
        self, own_routes: ASGIApp, chassis: Chassis, admitter: Admitter, vault: Vault, auditor: Auditor
    ) -> None:
        self._own_routes = own_routes
        self._chassis = chassis
        self._admitter = admitter
        self._vault = vault
        self._auditor = auditor
        self._owners = Owners(chassis.database, chassis.standings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        signing_in = path in public.OPEN_POSTS and scope["method"] == "POST"
        if not path.startswith(f"{routes.API}/") or path in public.PATHS or signing_in:
            return await self._own_routes(scope, receive, send)
        try:
            grant = None
            if path.startswith(tickets.PREFIX):
                grant = tickets.read(self._vault, path)
                if scope["method"] != "GET":
                    raise Forbidden("a ticket is for a GET only")
                scope = grant.applied_to(scope)
            admit = partial(self._admitter.admit, Headers(scope=scope), grant.proof_sha256 if grant else None)
            signed, basis = await admit()
            if signed == basis:  # A task presents an identity that is signed already.
                await self._owners.require_right(
                    self._chassis.keys.verify(signed), scope["method"], scope["path"]
                )
            # The signed identity takes the place of the token, cookie and proof, so that they go no further.
            headers = [pair for pair in scope["headers"] if pair[0] not in _CREDENTIALS]
            scope = {**scope, "headers": [*headers, (b"authorization", f"Bearer {signed}".encode())]}
            send_on = guarded(send, isinstance(basis, SignedIn), grant.disposition if grant else None)
            if actions.is_change(scope["method"], scope["path"]):
                who, browser = self._chassis.keys.verify(signed), isinstance(basis, SignedIn)
                actor = self._auditor.actor(scope, who, _token_hash(basis), browser)
                return await self._auditor.record(
                    actor, scope, partial(self._pass, basis, scope, receive), send_on
                )
            if scope["path"].startswith(_FEEDS):
                return await self._while_admitted(admit, partial(self._pass, basis, scope, receive), send_on)
            return await self._pass(basis, scope, receive, send_on)
        except (Refusal, ClientDisconnect, *DATABASE_DOWN) as error:
            return await answer_to(error)(scope, receive, send)

    async def _pass(self, basis: str | SignedIn, scope: Scope, receive: Receive, send: Send) -> None:
        if (service := routes.owner(scope["path"])) != "gateway":
            return await self._forward(service, Request(scope, receive), send)
        scope[tokens.PRESENTED] = _token_hash(basis)
        if isinstance(basis, SignedIn):
            scope[SIGNED_IN] = basis
        return await self._own_routes(scope, receive, send)

    async def _while_admitted(
        self, admit: Admit, answer: Callable[[Send], Awaitable[None]], send: Send
    ) -> None:
        answering = False

        async def note_and_send(message: Message) -> None:
            nonlocal answering
            answering = True
            await send(message)

        work = asyncio.ensure_future(answer(note_and_send))
        watch = asyncio.create_task(self._watch(admit))
        try:
            await asyncio.wait((work, watch), return_when=asyncio.FIRST_COMPLETED)
        finally:
            work.cancel()
            watch.cancel()
        if work.done():
            return work.result()
        if not answering:
            raise watch.result()
        await asyncio.wait((work,))
        await send({"type": "http.response.body"})  # The caller learns why when it connects again.
        return None

    async def _watch(self, admit: Admit) -> Exception:
        """Returns the cause once the caller is no longer admitted or cannot be checked, or the gateway stops."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._chassis.stopping.wait(), _RECHECK_PERIOD)
                return Unavailable("the gateway is stopping", "Try again shortly.")
            try:
                signed, _ = await admit()
                if attempt_id := self._chassis.keys.verify(signed).attempt_id:
                    await self._chassis.standings.require_live(attempt_id)
            except (Refusal, *DATABASE_DOWN) as error:
                return error

    async def _forward(self, service: str, request: Request, send: Send) -> None:
        async def ask(body: forwarding.Body) -> aiohttp.ClientResponse:
            url = URL(self._chassis.peers.url(service) + forwarding.target_of(request.scope), encoded=True)
            headers = forwarding.headers_of(request.scope)
            try:
                return await forwarding.ask(self._chassis.session, request.method, url, headers, body)
            except (aiohttp.ClientError, TimeoutError):
                raise Unavailable(f"{service} does not answer", "Try again shortly.") from None

        await forwarding.forward(request, send, ask, NOT_PASSED_OUT)


def _token_hash(basis: str | SignedIn) -> str:
    return basis.token_sha256 if isinstance(basis, SignedIn) else tokens.hashed(basis)


def guarded(send: Send, for_browser: bool, disposition: bytes | None) -> Send:
    def send_guarded(message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            headers = [*message["headers"], *_INERT]
            if for_browser:
                # A shared cache passes over answers to a request with Authorization, but not to one with a cookie.
                headers = _with(headers, b"cache-control", b"no-store")
                headers.append((b"cross-origin-resource-policy", b"same-origin"))
            if disposition and message["status"] < 300:
                headers = _with(headers, b"content-disposition", disposition)
            message["headers"] = headers
        return send(message)

    return send_guarded


def _with(headers: list[tuple[bytes, bytes]], name: bytes, value: bytes) -> list[tuple[bytes, bytes]]:
    return [*(pair for pair in headers if pair[0] != name), (name, value)]
