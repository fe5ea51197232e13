"""Stored files. The registry has hashed each one itself, so a team can read only bytes that it once held."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from crossdock_chassis.database import Database
from crossdock_chassis.problems import Invalid, NotFound, Refusal
from crossdock_model_registry import file_rows, places
from crossdock_model_registry.file_rows import Copy
from crossdock_model_registry.jobs import Jobs
from crossdock_model_registry.stores.directory import Stores
from crossdock_proto.base import File
from crossdock_proto.files import WHOLE_LIMIT, FileLocation

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

_AT_ONCE = 16


def mismatch(digest: str) -> Invalid:
    return Invalid(
        f"the bytes that arrived do not have the digest {digest}, and were dropped",
        "Make sure that nothing is writing to the file, and upload it again.",
    )


class Files:
    def __init__(self, db: Database, stores: Stores, jobs: Jobs) -> None:
        self._db = db
        self._stores = stores
        self._jobs = jobs

    async def missing(self, team: str, place: str, files: Sequence[File]) -> list[str]:
        """The store is asked too, since a bucket's owner may have emptied it."""
        store = self._stores.at(place)
        known = await file_rows.want_copies(self._db, team, place, [file.digest for file in files])
        now = await _each(lambda copy: store.size(copy.key), known)
        sizes = {copy.digest: size for copy, size in zip(known, now, strict=True)}
        return list(dict.fromkeys(file.digest for file in files if sizes.get(file.digest) != file.size))

    async def put(self, team: str, place: str, contents: Mapping[str, bytes]) -> None:
        """Small files, by digest. If one does not match, none is stored."""
        await asyncio.to_thread(_verify, contents)
        store = self._stores.at(place)
        files = [File(digest=digest, size=len(content)) for digest, content in contents.items()]
        copies = [
            Copy(team, digest, place, places.file_key(team, digest), len(contents[digest]))
            for digest in sorted(
                await self.missing(team, place, files)
            )  # The order in which rows are locked.
        ]
        await _each(lambda copy: store.put(copy.key, contents[copy.digest]), copies)
        async with self._db.transaction() as tx:
            replaced = [await file_rows.add_copy(tx, copy) for copy in copies]
        for key in replaced:
            await self.drop_replaced(place, key)

    async def read_small(self, team: str, digests: Sequence[str]) -> dict[str, bytes]:
        """Those that the team has, that can be read now, and that fit in one answer together."""
        room, chosen = WHOLE_LIMIT, []
        for digest in dict.fromkeys(digests):
            copies = await file_rows.copies(self._db, team, digest, self._stores.default)
            if copies and copies[0].size <= room:
                room -= copies[0].size
                chosen.append(copies)
        contents = {}

        async def read(copies: list[Copy]) -> None:
            with suppress(Refusal):
                first, rest = await self.open(copies, range(copies[0].size))
                contents[copies[0].digest] = b"".join([first, *[chunk async for chunk in rest]])

        await _each(read, chosen)
        return contents

    async def drop_replaced(self, place: str, key: str | None) -> None:
        if key:
            try:
                await self._stores.at(place).delete(key)
            except Refusal as refusal:
                log.warning("replaced bytes stay in the store: %s", refusal, extra={"key": key})

    async def copies(self, team: str, digest: str) -> list[Copy]:
        if copies := await file_rows.copies(self._db, team, digest, self._stores.default):
            return copies
        raise NotFound(f'team "{team}" has no file with the digest {digest}')

    async def locate(self, team: str, digest: str) -> FileLocation:
        best, *_ = await self.copies(team, digest)
        return FileLocation(digest=digest, size=best.size, url=self._stores.at(best.place).read_url(best.key))

    async def open(self, copies: Sequence[Copy], wanted: range) -> tuple[bytes, AsyncGenerator[bytes]]:
        """The first chunk and the rest, from the first copy that answers: a refusal comes before any byte."""
        refusal: Refusal = NotFound(
            f"the file {copies[0].digest} has been cut short or removed from the store {copies[0].place}",
            "Upload it again, or ask the operator to restore it.",
        )
        for copy in copies:
            try:
                chunks = self._stores.at(copy.place).read(copy.key, wanted)
                return await anext(chunks, b""), chunks
            except NotFound:
                continue
            except Refusal as error:
                refusal = error
        raise refusal

    async def matches(self, copy: Copy) -> bool:
        store = self._stores.at(copy.place)
        return (
            await store.size(copy.key) == copy.size and await store.sha256(copy.key, copy.size) == copy.digest
        )

    async def check(self, team: str, digest: str) -> bool | None:
        """Read every copy again and mark the damaged ones. None until that is done."""
        copies = await self.copies(team, digest)

        async def mark() -> None:
            for copy in copies:
                if damaged := not await self.matches(copy):
                    log.error("a stored file is damaged", extra={"place": copy.place, "key": copy.key})
                await file_rows.set_damaged(self._db, copy, damaged)

        if await self._jobs.finished(f"{team}/{digest}", mark):
            return await file_rows.has_sound_copy(self._db, team, digest)
        return None


def _verify(contents: Mapping[str, bytes]) -> None:
    for digest, content in contents.items():
        if hashlib.sha256(content).hexdigest() != digest:
            raise mismatch(digest)


async def _each(work: Callable[[Item], Awaitable[Result]], items: Iterable[Item]) -> list[Result]:
    """A few at a time. The first refusal ends the rest."""
    room = asyncio.Semaphore(_AT_ONCE)

    async def in_turn(item: Item) -> Result:
        async with room:
            return await work(item)

    calls = [asyncio.create_task(in_turn(item)) for item in items]
    try:
        return await asyncio.gather(*calls)
    finally:
        for call in calls:
            call.cancel()
