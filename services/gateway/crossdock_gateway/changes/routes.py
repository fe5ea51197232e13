"""The stream of hints."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from crossdock_chassis.dependencies import Viewer, provided
from crossdock_gateway.changes.hints import Hint
from crossdock_gateway.changes.hub import Hub
from crossdock_proto.routes import API

router = APIRouter(prefix=API, tags=["events"])

_GAP = 0.25
"""The least time between two messages, in seconds."""
_COMMENT_PERIOD = 10
_PATIENCE = 1
_ANSWER = {
    "description": 'Each `data` is `{"changes": [{"kind": KIND, "ids": [ID, ...]}]}`. No ids means any of that kind.',
    "content": {"text/event-stream": {"schema": {"type": "string"}}},
}


@router.get("/changes", response_class=StreamingResponse, responses={200: _ANSWER})
async def stream_changes(caller: Viewer, hub: Annotated[Hub, provided(Hub)]) -> StreamingResponse:
    """Server-sent events whose `data` hints at what to read again. The first says `all`; there is no cursor."""
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(_stream(hub, caller.team), media_type="text/event-stream", headers=headers)


async def _stream(hub: Hub, team: str) -> AsyncIterator[str]:
    with hub.listener(team) as listener:
        with suppress(TimeoutError):  # With NATS away, the hub says `all` again once it hears.
            await asyncio.wait_for(hub.hearing.wait(), _PATIENCE)
        listener.add(Hint("all"))
        while True:
            try:
                await asyncio.wait_for(listener.news.wait(), _COMMENT_PERIOD)
            except TimeoutError:
                yield ":\n\n"
            else:
                yield f"data: {listener.take().model_dump_json()}\n\n"
                await asyncio.sleep(_GAP)
