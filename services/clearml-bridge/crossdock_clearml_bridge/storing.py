"""Moves stretches of a file on disk into Crossdock's store, a megabyte at a time."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from typing import BinaryIO, NamedTuple

from crossdock_clearml_bridge.api import Api
from crossdock_proto.base import File
from crossdock_proto.files import WHOLE_LIMIT, FileLookup, MissingFiles, NewUpload, Upload

_CHUNK = 2**20
_ASKED_AT_ONCE = 1000


class Stretch(NamedTuple):
    offset: int
    file: File


async def store(api: Api, spool: BinaryIO, stretches: Sequence[Stretch]) -> None:
    """What the team has stored already is not sent again."""
    distinct = list({each.file.digest: each for each in stretches}.values())
    for start in range(0, len(distinct), _ASKED_AT_ONCE):
        asked = distinct[start : start + _ASKED_AT_ONCE]
        lookup = FileLookup(files=[each.file for each in asked])
        missing = set((await api.post("/files/lookups", lookup, MissingFiles)).digests)
        for offset, file in asked:
            if file.digest not in missing:
                continue
            if file.size <= WHOLE_LIMIT:
                await _put(api, f"/files/{file.digest}", spool, offset, file.size)
            else:
                await _store_in_parts(api, spool, offset, file)


async def _store_in_parts(api: Api, spool: BinaryIO, offset: int, file: File) -> None:
    new = NewUpload(digest=file.digest, size=file.size)
    while not (upload := await api.post("/files/uploads", new, Upload)).stored:
        for part in upload.parts:
            path = f"/files/uploads/{upload.id}/parts/{part.number}"
            await _put(api, path, spool, offset + part.offset, part.size)
        if not upload.parts:
            await api.send("POST", f"/files/uploads/{upload.id}/completion")


async def _put(api: Api, path: str, spool: BinaryIO, offset: int, size: int) -> None:
    async def content() -> AsyncIterator[bytes]:
        for start in range(0, size, _CHUNK):
            yield await asyncio.to_thread(os.pread, spool.fileno(), min(_CHUNK, size - start), offset + start)

    async with api.request("PUT", path, data=content(), headers={"Content-Length": str(size)}) as response:
        await response.read()
