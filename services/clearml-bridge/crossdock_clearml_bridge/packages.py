"""The client sends and takes a folder of weights as a zip. Crossdock keeps the folder, so that it can be served."""

import hashlib
import io
import re
import struct
import zipfile
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from typing import Any, BinaryIO

from pydantic import TypeAdapter

from crossdock_clearml_bridge.storing import Stretch
from crossdock_proto.base import File
from crossdock_proto.models import MAX_FILES, Manifest, ModelFile

_OF_A_MODEL = re.compile(r"\.[0-9a-f]{32}/models/.+\.zip\Z", re.IGNORECASE)
_MANIFEST: TypeAdapter[list[ModelFile]] = TypeAdapter(Manifest)
_LOCAL_HEADER = struct.Struct("<26xHH")
"""Before each file's bytes. It ends with the lengths of the name and the extra field that follow it."""
_LARGEST_LISTING = 16 * 2**20
_CHUNK = 2**20
_ENCRYPTED = 1


def may_be_one(path: str) -> bool:
    """The client calls a model a package only once its file is on the way, so the path has to tell."""
    return bool(_OF_A_MODEL.search(path))


class _Bounded:
    """`zipfile` reads an archive's whole listing at once, however long that claims to be."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, size: int = -1) -> bytes:
        if size > _LARGEST_LISTING:
            raise zipfile.BadZipFile
        return self._file.read(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


def files_in(spool: BinaryIO, size: int) -> dict[str, Stretch] | None:
    """Where each lies in the zip. None for a compressed one, which the client never makes, or what is no model."""
    try:
        with zipfile.ZipFile(_Bounded(spool)) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            plain = all(
                each.compress_type == zipfile.ZIP_STORED
                and each.compress_size == each.file_size
                and not each.flag_bits & _ENCRYPTED
                for each in members
            )
            # Members may overlap, and so add up to more than was sent.
            if not plain or len(members) > MAX_FILES or sum(each.file_size for each in members) > size:
                return None
            found = [(member.filename, _stretch(spool, archive, member)) for member in members]
        _MANIFEST.validate_python([{"path": path, **dict(each.file)} for path, each in found])
    except (zipfile.BadZipFile, ValueError, EOFError, NotImplementedError, OverflowError, struct.error):
        return None
    return dict(found)


def _stretch(spool: BinaryIO, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Stretch:
    if member.header_offset < 0:
        raise zipfile.BadZipFile
    digest = hashlib.sha256()
    with archive.open(member) as content:
        while chunk := content.read(_CHUNK):
            digest.update(chunk)
    spool.seek(member.header_offset)
    offset = (
        member.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(spool.read(_LOCAL_HEADER.size)))
    )
    return Stretch(offset, File(digest=digest.hexdigest(), size=member.file_size))


class _Outlet(io.RawIOBase):
    """It cannot seek, so `zipfile` puts each file's checksum after its bytes."""

    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, data: Any) -> int:
        self._written += data
        return len(data)

    def taken(self) -> bytes:
        written, self._written = self._written, bytearray()
        return bytes(written)


async def zipped(
    files: Sequence[ModelFile], chunks_of: Callable[[File], AsyncGenerator[bytes]]
) -> AsyncGenerator[bytes]:
    outlet = _Outlet()
    with zipfile.ZipFile(outlet, "w") as archive:
        for file in files:
            member = zipfile.ZipInfo(file.path)
            member.file_size, member.external_attr = file.size, 0o100644 << 16
            with archive.open(member, "w") as into:
                async with aclosing(chunks_of(file)) as chunks:
                    async for chunk in chunks:
                        into.write(chunk)
                        yield outlet.taken()
    yield outlet.taken()
