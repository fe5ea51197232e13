"""Stored files. The registry has hashed each one itself, so a team can read only bytes that it once held."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from crossdock_chassis.database import Database
from crossdock_chassis.problems import Invalid, NotFound, Refusal
from crossdock_model_registry import file_rows, places
from crossdock_model_registry.file_rows import Copy
from crossdock_model_registry.jobs import Jobs
from crossdock_model_registry.stores.directory import Stores
from crossdock_proto.base import File
from crossdock_proto.files import FileLocation

log = logging.getLogger(__name__)

_LOOKUPS_AT_ONCE = 16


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
        store, room = self._stores.at(place), asyncio.Semaphore(_LOOKUPS_AT_ONCE)

        async def size_now(copy: Copy) -> tuple[str, int | None]:
            async with room:
                return copy.digest, await store.size(copy.key)

        known = await file_rows.want_copies(self._db, team, place, [file.digest for file in files])
        sizes = dict(await asyncio.gather(*map(size_now, known)))
        return list(dict.fromkeys(file.digest for file in files if sizes.get(file.digest) != file.size))

    async def put(self, team: str, place: str, digest: str, content: bytes) -> File:
        if (await asyncio.to_thread(hashlib.sha256, content)).hexdigest() != digest:
            raise mismatch(digest)
        file = File(digest=digest, size=len(content))
        if await self.missing(team, place, [file]):
            copy = Copy(team, digest, place, places.file_key(team, digest), file.size)
            await self._stores.at(place).put(copy.key, content)
            await self.drop_replaced(place, await file_rows.add_copy(self._db, copy))
        return file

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
        store, hasher = self._stores.at(copy.place), hashlib.sha256()
        if await store.size(copy.key) != copy.size:
            return False
        async with aclosing(store.read(copy.key, range(copy.size))) as chunks:
            async for chunk in chunks:
                await asyncio.to_thread(hasher.update, chunk)
        return hasher.hexdigest() == copy.digest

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
