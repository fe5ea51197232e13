"""Streams a chat completion through the inference router, as the caller."""

from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote

import aiohttp
from fastapi import APIRouter, Path, Response
from starlette.types import Receive, Scope, Send

from crossdock_chassis.dependencies import Caller, OtherServices, Viewer, provided
from crossdock_chassis.keys import Keys
from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import Forbidden, Invalid, NotFound, TooLarge, Unavailable
from crossdock_chassis.web import answer_to, error_response
from crossdock_gateway.forwarding import unless_caller_leaves
from crossdock_proto.base import Problem
from crossdock_proto.chat import Chat
from crossdock_proto.endpoints import Endpoint
from crossdock_proto.routes import API

router = APIRouter(prefix=API, tags=["endpoints"])

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=3)
"""The router bounds both the wait for a replica and an engine's silence."""
_EVENTS = "text/event-stream"
_HEADERS = [
    (b"content-type", _EVENTS.encode()),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]
_REFUSALS = {
    400: (Invalid.status, Invalid.code),
    404: (NotFound.status, NotFound.code),
    413: (TooLarge.status, TooLarge.code),
    422: (Invalid.status, Invalid.code),
    429: (429, "rate_limited"),
    503: (Unavailable.status, Unavailable.code),
}
_OTHER_REFUSAL = (502, "engine_error")
"""Also for a 401, which a browser would take for the end of its sign-in."""


class _Relay(Response):
    """Only the events pass: the status and headers are the gateway's own."""

    media_type = _EVENTS

    def __init__(self, peers: Peers, url: str, bearer: str, request: dict[str, Any]) -> None:
        super().__init__()
        self._session = peers.session
        self._url = url
        self._credentials = {"Authorization": f"Bearer {bearer}"}
        self._request = request

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The body has been read, so only a disconnect is left to receive.
        await unless_caller_leaves(self._relay(scope, receive, send), receive())

    async def _relay(self, scope: Scope, receive: Receive, send: Send) -> None:
        begun = False
        try:
            async with self._session.post(
                self._url,
                json=self._request,
                headers=self._credentials,
                timeout=_TIMEOUT,
                allow_redirects=False,
            ) as answer:
                if answer.status != 200 or answer.content_type != _EVENTS:
                    return await (await _refusal_in(answer))(scope, receive, send)
                begun = True
                await send({"type": "http.response.start", "status": 200, "headers": list(_HEADERS)})
                async for chunk in answer.content.iter_any():
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
        except (aiohttp.ClientError, TimeoutError):
            # An answer left unfinished makes the server drop the connection, so the caller knows.
            if not begun:
                silent = Unavailable("the inference router does not answer", "Try again shortly.")
                await answer_to(silent)(scope, receive, send)


@router.post("/endpoints/{endpoint_id}/chat", response_class=_Relay, status_code=200)
async def chat_with_endpoint(
    endpoint_id: Annotated[str, Path(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,255}$")],
    chat: Chat,
    caller: Viewer,
    peers: OtherServices,
    keys: Annotated[Keys, provided(Keys)],
) -> _Relay:
    """Server-sent events, as of OpenAI's streamed chat completions with their usage. It counts as the caller's
    request, waits while an idle endpoint wakes, and is cancelled if the caller leaves."""
    if caller.kind == "run":
        raise Forbidden("a pipeline or a sweep cannot call an endpoint", "Call it from one of its tasks.")
    path = f"{API}/endpoints/{quote(endpoint_id)}"
    endpoint = await peers.get("serving-manager", path, Endpoint, bearer=caller.bearer)
    base = endpoint.url
    with suppress(Unavailable):
        base = f"{peers.url('inference-router')}/service/{endpoint.id}/{endpoint.name}/v1"
    served = [endpoint.name, *(adapter.name for adapter in endpoint.adapters)]
    if chat.model not in (None, *served):
        raise NotFound(f'the endpoint has no adapter "{chat.model}"', f"It serves {', '.join(served)}.")
    request = {"model": endpoint.name, "stream": True, "stream_options": {"include_usage": True}}
    request |= chat.model_dump(exclude_none=True)
    return _Relay(peers, f"{base}/chat/completions", bearer_for_router(caller, keys), request)


def bearer_for_router(caller: Caller, keys: Keys) -> str:
    """The router may lie beyond the control plane's network, and a user's usual identity can make tokens."""
    return keys.sign(caller, only_for="inference-router") if caller.kind == "user" else caller.bearer


async def _refusal_in(answer: aiohttp.ClientResponse) -> Response:
    message = f"the inference router answered {answer.status}"
    if answer.status == 200:
        message = "this endpoint's engine does not stream its answers"
    else:
        with suppress(ValueError, LookupError, TypeError):
            message = str((await answer.json(content_type=None))["error"]["message"])
    status, code = _REFUSALS.get(answer.status, _OTHER_REFUSAL)
    return error_response(status, Problem(code=code, message=message))
