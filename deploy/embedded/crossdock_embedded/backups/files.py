"""Copies the registry's files out of its stores and into them."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, suppress

import asyncpg

from crossdock.errors import Invalid
from crossdock_chassis.problems import NotFound
from crossdock_embedded.backups.archive import Files, Reader, StoredFile, Writer, file_member
from crossdock_model_registry import parts, places
from crossdock_model_registry.stores.directory import Stores
from crossdock_model_registry.stores.interface import Store

# The newest first: those are the checkpoints, which their tasks soon replace.
_LIST = "SELECT place, key, digest, size FROM model_registry.files WHERE NOT damaged ORDER BY wanted_at DESC"
_MOVE = (
    "DELETE FROM model_registry.uploads WHERE place = $1 OR place = $2",
    """DELETE FROM model_registry.files AS moving WHERE place = $1 AND EXISTS (
        SELECT FROM model_registry.files WHERE (team, digest, place) = (moving.team, moving.digest, $2))""",
    """DELETE FROM model_registry.holds AS moving WHERE place = $1 AND EXISTS (
        SELECT FROM model_registry.holds
        WHERE (team, digest, place, holder) = (moving.team, moving.digest, $2, moving.holder))""",
    *(
        f"UPDATE model_registry.{table} SET place = $2 WHERE place = $1"
        for table in ("files", "holds", "checkpoint_files", "loose_files")
    ),
)
_DAMAGED = "UPDATE model_registry.files SET damaged = true WHERE place = $1 AND key = $2"


async def listed(connection: asyncpg.Connection) -> list[StoredFile]:
    return [StoredFile.read(dict(row)) for row in await connection.fetch(_LIST)]


async def save(stores: Stores, stored: list[StoredFile], archive: Writer) -> Files:
    """Equal files share a member, so one that is missing or damaged is made good by another copy."""
    for file in stored:
        member, store = file_member(file.digest), stores.at(file.place)
        if member in archive.members or await store.size(file.key) != file.size:
            continue
        with suppress(NotFound), archive.member(member, compress=False) as write:
            async with aclosing(store.read(file.key, range(file.size))) as chunks:
                async for chunk in chunks:
                    write(chunk)
        if archive.members.get(member) != file.digest:
            archive.withdraw(member)
    for file in stored:
        file.lost = file_member(file.digest) not in archive.members
    if stored and all(file.lost for file in stored):
        raise Invalid(
            "the file store has none of the files that the database lists",
            "Give the command the model-registry's settings and volume, or --no-files.",
        )
    return Files(default_place=stores.default, stored=stored)


async def restore(connection: asyncpg.Connection, stores: Stores, files: Files, archive: Reader) -> None:
    """The default store's files, and any folder's, go to this installation's default store. The rest stay put."""
    moves = {
        place: stores.default if place == files.default_place or not place.startswith(places.S3) else place
        for place in {files.default_place, *(file.place for file in files.stored)}
    }
    targets = {place: stores.at(target) for place, target in moves.items()}
    await connection.executemany(_DAMAGED, [(file.place, file.key) for file in files.stored if file.lost])
    for place, target in moves.items():
        for statement in _MOVE if place != target else ():
            await connection.execute(statement, place, target)
    for file in files.stored:
        if not file.lost and not await _holds(targets[file.place], file):
            await _write(targets[file.place], file, archive.chunks(file_member(file.digest)))


async def _holds(store: Store, file: StoredFile) -> bool:
    """As a bucket does that outlived the database."""
    return await store.size(file.key) == file.size and await store.sha256(file.key, file.size) == file.digest


async def _write(store: Store, file: StoredFile, chunks: Iterator[bytes]) -> None:
    part_size, held = parts.part_size_for(file.size), b""
    if file.size <= part_size:
        return await store.put(file.key, b"".join(chunks))

    async def next_bytes(count: int) -> AsyncIterator[bytes]:
        nonlocal held
        while count:
            if not (held := held or next(chunks, b"")):
                raise Invalid(f"the backup holds only the start of the file {file.digest}")
            chunk, held = held[:count], held[count:]
            count -= len(chunk)
            yield chunk

    handle, wanted = await store.begin(file.key), parts.missing(file.size, part_size, {})
    try:
        for part in wanted:
            await store.write_part(file.key, handle, part, next_bytes(part.size))
        return await store.join(file.key, handle, len(wanted))
    finally:
        await store.discard(file.key, handle)
