"""The client's file host. It reads only an answer's status, so refusals have Crossdock's own shape."""

import asyncio
import errno
import shutil
import tempfile
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, BinaryIO, TypeVar

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from crossdock._limits import in_units
from crossdock_chassis.database import DATABASE_DOWN
from crossdock_chassis.dependencies import provided
from crossdock_chassis.problems import Invalid, NotFound, TooLarge, Unavailable
from crossdock_clearml_bridge import addresses, hosted, packages, receiving, storing
from crossdock_clearml_bridge.addresses import FILES
from crossdock_clearml_bridge.calls import Call
from crossdock_clearml_bridge.envelope import Broken
from crossdock_clearml_bridge.hosted import Content
from crossdock_proto.files import FILE_LIMIT
from crossdock_proto.models import ModelFile

T = TypeVar("T")

_PATIENCE = 20
"""Seconds to wait for another service. The client waits 30 for an answer."""

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class Spool:
    """Where an upload lies until it is stored. Its file has no name, so a crash leaves nothing behind."""

    folder: Path


async def _call(request: Request) -> Call:
    return Call.of(request)


Caller = Annotated[Call, Depends(_call)]


@router.post(FILES)
@router.post(f"{FILES}/")
async def upload(request: Request, call: Caller, spool: Annotated[Spool, provided(Spool)]) -> Response:
    began = time.monotonic()
    await _patiently(partial(hosted.writing_team, call))
    if not (length := request.headers.get("content-length")):
        raise Invalid("an upload needs the header Content-Length")
    if int(length) > FILE_LIMIT:
        raise TooLarge(f"a file can be {FILE_LIMIT // 2**30} GiB at most", "Split it into shards.")
    if int(length) > shutil.disk_usage(spool.folder).free:
        raise _no_room(int(length))
    try:
        with tempfile.TemporaryFile(dir=spool.folder) as file:
            received = await receiving.receive(
                request.headers.get("content-type", ""), request.stream(), file
            )
            content = await _patiently(partial(_store, call, file, received))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise _no_room(int(length)) from None
        raise
    content.upload_seconds = time.monotonic() - began
    await _patiently(partial(hosted.put, call, received.path, content))
    return JSONResponse([received.path])


async def _patiently(step: Callable[[], Awaitable[T]]) -> T:
    """The client tries an upload three times with no pause, and then goes on without its model."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return await step()
        except (Unavailable, *DATABASE_DOWN) as error:
            if isinstance(error, Broken) or time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.5)


def _no_room(size: int) -> TooLarge:
    return TooLarge(
        f"clearml-bridge has no room on its disk for an upload of {in_units(size)}",
        "Ask the operator for more in its CROSSDOCK_DATA_DIR.",
    )


async def _store(call: Call, spool: BinaryIO, received: receiving.Received) -> Content:
    if packages.may_be_one(received.path) and (
        inside := await asyncio.to_thread(packages.files_in, spool, received.file.size)
    ):
        await storing.store(call.api, spool, list(inside.values()))
        return Content(folder=[ModelFile(path=path, **dict(each.file)) for path, each in inside.items()])
    await storing.store(call.api, spool, [storing.Stretch(0, received.file)])
    return Content(file=received.file)


@router.api_route(f"{FILES}/{{path:path}}", methods=["GET", "HEAD"])
async def download(path: str, request: Request, call: Caller) -> Response:
    if (content := await hosted.at_path(call, addresses.checked(path))) is None:
        raise NotFound(f"your team has no file at {path}")
    if content.file:
        body, headers = hosted.chunks(call, content.file), {"Content-Length": str(content.file.size)}
    else:
        body, headers = packages.zipped(content.folder or [], partial(hosted.chunks, call)), {}
    first = await anext(
        body, b""
    )  # So that bytes which have been collected give a refusal, not half an answer.
    if request.method == "HEAD":
        await body.aclose()
        first = b""
    return StreamingResponse(_after(first, body), headers=headers, media_type="application/octet-stream")


async def _after(first: bytes, rest: AsyncGenerator[bytes]) -> AsyncIterator[bytes]:
    async with aclosing(rest):
        yield first
        async for chunk in rest:
            yield chunk


@router.delete(f"{FILES}/{{path:path}}")
async def delete(path: str, call: Caller) -> Response:
    await hosted.forget(call, addresses.checked(path))
    return Response()
