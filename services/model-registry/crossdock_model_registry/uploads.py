"""Large files on their way in: parts in any order, then a join, then a read of the whole against its digest."""

import asyncio
import logging
from collections.abc import AsyncIterable

from crossdock_chassis.database import Database
from crossdock_chassis.problems import Conflict, Invalid, NotFound, Refusal, TooLarge
from crossdock_model_registry import file_rows, parts, places
from crossdock_model_registry.file_rows import OpenUpload
from crossdock_model_registry.files import Files, mismatch
from crossdock_model_registry.jobs import Jobs
from crossdock_model_registry.stores.directory import Stores
from crossdock_model_registry.stores.folder import FolderStore
from crossdock_proto.base import File, new_id
from crossdock_proto.files import FILE_LIMIT, Part, Upload

log = logging.getLogger(__name__)

_PARTS_AN_ANSWER = 256


def _gone() -> NotFound:
    return NotFound("that upload has finished or expired", "Start the upload again.")


class Uploads:
    def __init__(self, db: Database, stores: Stores, files: Files, jobs: Jobs, expiry: float) -> None:
        self._db = db
        self._stores = stores
        self._files = files
        self._jobs = jobs
        self._expiry = expiry

    async def resume(self, team: str, place: str, file: File) -> Upload:
        if file.size > FILE_LIMIT:
            raise TooLarge(f"a file can be {FILE_LIMIT // 2**30} GiB at most", "Split it into shards.")
        if file.size == 0:
            raise Invalid("an empty file has no parts", "Store it with one PUT.")
        while await self._files.missing(team, place, [file]):
            upload = await file_rows.touch_upload_of(self._db, team, place, file)
            if upload is None:
                if (upload := await self._begin(team, place, file)) is None:
                    continue
                wanted = parts.missing(upload.size, upload.part_size, {})
            else:
                try:
                    wanted = [] if upload.id in self._jobs else await self._missing_parts(upload)
                except NotFound:
                    await self._abandon(upload)
                    continue
            store, first = self._stores.at(place), wanted[:_PARTS_AN_ANSWER]
            for part in first:
                part.url = store.part_url(upload.key, upload.handle, part.number)
            return Upload(id=upload.id, parts=first, arrived=upload.size - sum(part.size for part in wanted))
        return Upload(stored=True)

    async def write_part(
        self, team: str, upload_id: str, number: int, size: int, chunks: AsyncIterable[bytes]
    ) -> None:
        upload = await self._find(team, upload_id)
        part = parts.part(number, upload.size, upload.part_size)
        if size != part.size:
            raise Invalid(f"part {number} has {part.size} bytes, not {size}")
        try:
            await self._stores.at(upload.place).write_part(upload.key, upload.handle, part, chunks)
        except NotFound:
            raise _gone() from None

    async def complete(self, team: str, upload_id: str) -> Upload:
        upload = await self._find(team, upload_id)
        if await self._jobs.finished(upload.id, lambda: self._verify(upload)):
            return Upload(stored=True)
        return Upload(id=upload.id)

    async def sweep(self) -> None:
        while True:
            for upload in await file_rows.abandon_idle_uploads(self._db, self._expiry):
                await self._remove(upload)
            if isinstance(store := self._stores.at(self._stores.default), FolderStore):
                await store.sweep(2 * self._expiry)
            await asyncio.sleep(min(self._expiry / 2, 600))

    async def _find(self, team: str, upload_id: str) -> OpenUpload:
        if upload := await file_rows.touch_upload(self._db, team, upload_id):
            return upload
        raise _gone()

    async def _begin(self, team: str, place: str, file: File) -> OpenUpload | None:
        """None if another request began the same file first."""
        store, upload_id = self._stores.at(place), new_id()
        key = places.file_key(team, file.digest, upload_id)
        handle = await store.begin(key)
        upload = OpenUpload(
            team, file.digest, place, key, file.size, upload_id, parts.part_size_for(file.size), handle
        )
        if await file_rows.add_upload(self._db, upload):
            return upload
        await store.discard(key, handle)
        return None

    async def _missing_parts(self, upload: OpenUpload) -> list[Part]:
        """Raises `NotFound` if the store has lost the upload."""
        store = self._stores.at(upload.place)
        arrived = await store.parts(upload.key, upload.handle)
        if arrived is not None:
            return parts.missing(upload.size, upload.part_size, arrived)
        if await store.size(upload.key) is None:
            raise _gone()
        return []

    async def _verify(self, upload: OpenUpload) -> None:
        store = self._stores.at(upload.place)
        if wanted := await self._missing_parts(upload):
            raise Conflict(f"{len(wanted)} of the upload's parts are missing", "Ask which, and send them.")
        if await store.size(upload.key) is None:
            await store.join(upload.key, upload.handle, parts.count(upload.size, upload.part_size))
        if not await self._files.matches(upload):
            await self._abandon(upload)
            raise mismatch(upload.digest)
        async with self._db.transaction() as tx:
            if not await file_rows.finish_upload(tx, upload.id):
                raise _gone()
            replaced = await file_rows.add_copy(tx, upload)
        await self._files.drop_replaced(upload.place, replaced)

    async def _abandon(self, upload: OpenUpload) -> None:
        if await file_rows.abandon_upload(self._db, upload.id):
            await self._remove(upload)

    async def _remove(self, upload: OpenUpload) -> None:
        try:
            store = self._stores.at(upload.place)
            await store.discard(upload.key, upload.handle)
            await store.delete(upload.key)
        except Refusal as refusal:
            log.warning("an abandoned upload stays for now: %s", refusal, extra={"key": upload.key})
        else:
            await file_rows.forget_upload(self._db, upload.id)
