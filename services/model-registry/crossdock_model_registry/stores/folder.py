"""A store in a folder: a local disk, or a volume that every replica mounts.

An upload is `incoming/HANDLE/`: the file `bytes`, into which parts are written at their offsets, and an
empty file `NUMBER.SIZE` for each part that is safely there.
"""

import asyncio
import errno
import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from crossdock_chassis.problems import Invalid, NotFound, Unavailable
from crossdock_model_registry.stores.interface import CHUNK
from crossdock_proto.base import new_id
from crossdock_proto.files import Part

T = TypeVar("T")

_HASHED_AT_ONCE = 64 * CHUNK
"""A thread cannot be cancelled, so it gets a little at a time."""
_LASTING = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EEXIST)


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._incoming = root / "incoming"

    async def put(self, key: str, content: bytes) -> None:
        await self._do(self._put, key, content)

    async def size(self, key: str) -> int | None:
        try:
            return await self._do(os.path.getsize, self._root / key)
        except NotFound:
            return None

    async def read(self, key: str, wanted: range) -> AsyncGenerator[bytes]:
        descriptor = await self._do(os.open, self._root / key, os.O_RDONLY)
        try:
            if (await self._do(os.fstat, descriptor)).st_size < wanted.stop:
                raise NotFound("the registry's folder holds only the start of those bytes")
            for offset in wanted[::CHUNK]:
                yield await self._do(os.pread, descriptor, min(CHUNK, wanted.stop - offset), offset)
        finally:
            os.close(descriptor)

    async def sha256(self, key: str, size: int) -> str:
        hasher, buffer = hashlib.sha256(), memoryview(bytearray(CHUNK))

        def take(offset: int) -> None:
            with (self._root / key).open("rb") as file:
                file.seek(offset)
                for start in range(offset, min(offset + _HASHED_AT_ONCE, size), CHUNK):
                    chunk = buffer[: size - start]
                    if file.readinto(chunk) < len(chunk):
                        raise NotFound("the registry's folder holds only the start of those bytes")
                    hasher.update(chunk)

        for offset in range(0, size, _HASHED_AT_ONCE):
            await self._do(take, offset)
        return hasher.hexdigest()

    async def delete(self, key: str) -> None:
        with suppress(NotFound):
            await self._do(os.unlink, self._root / key)

    async def begin(self, key: str) -> str:
        return (await self._do(self._stage, b"")).name

    async def write_part(self, key: str, handle: str, part: Part, chunks: AsyncIterable[bytes]) -> None:
        path, offset, held = self._incoming / handle / "bytes", part.offset, bytearray()
        async for chunk in chunks:
            held += chunk
            if len(held) >= 2 * CHUNK:
                await self._do(_write_at, path, offset, held, False)
                offset, held = offset + len(held), bytearray()
        await self._do(_write_at, path, offset, held, True)
        await self._do(path.with_name(f"{part.number}.{part.size}").touch)

    async def parts(self, key: str, handle: str) -> dict[int, int] | None:
        try:
            names = await self._do(os.listdir, str(self._incoming / handle))
        except NotFound:
            return None
        marks = (name.split(".") for name in names if name[0].isdigit())
        return {int(number): int(size) for number, size in marks} if "bytes" in names else None

    async def join(self, key: str, handle: str, count: int) -> None:
        await self._do(self._publish, self._incoming / handle, key)

    async def discard(self, key: str, handle: str) -> None:
        with suppress(NotFound):
            await self._do(shutil.rmtree, self._incoming / handle)

    def read_url(self, key: str) -> None:
        return None

    def part_url(self, key: str, handle: str, number: int) -> None:
        return None

    async def sweep(self, older_than: float) -> None:
        """Remove what a crash left in `incoming`: a folder's time is that of its latest part."""

        def remove_old() -> None:
            for staged in self._incoming.glob("*"):
                with suppress(FileNotFoundError):
                    if staged.stat().st_mtime < time.time() - older_than:
                        shutil.rmtree(staged)

        await self._do(remove_old)

    def _stage(self, content: bytes) -> Path:
        staged = self._incoming / new_id()
        staged.mkdir(parents=True)
        try:
            (staged / "bytes").write_bytes(content)
        except OSError:
            shutil.rmtree(staged, ignore_errors=True)
            raise
        return staged

    def _put(self, key: str, content: bytes) -> None:
        staged = self._stage(content)
        try:
            self._publish(staged, key)
        except OSError:
            shutil.rmtree(staged, ignore_errors=True)
            raise

    def _publish(self, staged: Path, key: str) -> None:
        target = self._root / key
        target.parent.mkdir(parents=True, exist_ok=True)
        with (staged / "bytes").open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            os.fsync(file.fileno())
            (staged / "bytes").replace(target)
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
        shutil.rmtree(staged, ignore_errors=True)

    async def _do(self, work: Callable[..., T], *arguments: Any) -> T:
        try:
            return await asyncio.to_thread(work, *arguments)
        except FileNotFoundError:
            raise NotFound("the registry's folder does not hold those bytes") from None
        except OSError as error:
            kind = Invalid if error.errno in _LASTING else Unavailable
            raise kind(
                f"the registry cannot use its folder {self._root}: {error.strerror}",
                "Ask the operator to give it room there, and the right to write.",
            ) from None


def _write_at(path: Path, offset: int, content: bytearray, sync: bool) -> None:
    with path.open("r+b") as file:
        # Publishing moves the file under the exclusive lock. A writer that comes late finds it gone.
        fcntl.flock(file, fcntl.LOCK_SH)
        path.stat()
        file.seek(offset)
        file.write(content)
        file.flush()
        if sync:
            os.fsync(file.fileno())
