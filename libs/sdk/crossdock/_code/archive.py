"""The snapshot's format: a gzipped tar of files, folders and links, with no times or owners.

Equal trees give equal bytes, so the file store keeps one copy.
"""

from __future__ import annotations

import gzip
import os
import shutil
import stat
import tarfile
import zlib
from collections.abc import Iterable
from pathlib import Path

from crossdock._code.tree import Entry
from crossdock.errors import Invalid

_CHUNK = 1 << 20
_DAMAGE = (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, OverflowError, MemoryError)
"""tarfile believes the numbers in a header, which gives the last three."""


def pack(root: Path, entries: Iterable[Entry], archive: Path) -> None:
    with (
        archive.open("wb") as file,
        gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as zipped,
        tarfile.open(fileobj=zipped, mode="w", format=tarfile.PAX_FORMAT) as tar,
    ):
        for entry in sorted(entries, key=lambda entry: os.fsencode(entry.path)):
            member = tarfile.TarInfo(entry.path)
            if stat.S_ISLNK(entry.mode):
                member.type, member.linkname = tarfile.SYMTYPE, os.readlink(root / entry.path)
                tar.addfile(member)
            elif stat.S_ISDIR(entry.mode):
                member.type, member.mode = tarfile.DIRTYPE, 0o755
                tar.addfile(member)
            else:
                with open(root / entry.path, "rb") as content:
                    member.size = os.fstat(content.fileno()).st_size
                    member.mode = 0o755 if entry.mode & stat.S_IXUSR else 0o644
                    tar.addfile(member, content)


def unpack(archive: Path, destination: Path) -> None:
    """Write the tree into `destination`. Nothing is written through a link, or over what is there."""
    destination.mkdir(parents=True, exist_ok=True)
    real_folders = {destination}
    try:
        with gzip.open(archive) as zipped, tarfile.open(fileobj=zipped, mode="r:") as tar:
            for member in tar:
                _extract(tar, member, destination, real_folders)
            while zipped.read(_CHUNK):  # The checksum is verified at the end of the stream.
                pass
    except _DAMAGE as error:
        raise Invalid(f"the code snapshot is damaged: {error}", "Send the task again.") from error
    except FileExistsError as error:
        raise Invalid(
            f"the code snapshot would write over or through {error.filename2 or error.filename}",
            "Look for names that differ only in letter case, then send the task again.",
        ) from error


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, top: Path, real_folders: set[Path]) -> None:
    parts = member.name.split("/")
    plain = member.isfile() or member.isdir() or (member.issym() and member.linkname)
    if not plain or "" in parts or ".." in parts or "\0" in member.name + member.linkname:
        raise Invalid(
            f"the code snapshot holds {member.name!r}, which is not a file, folder or link inside the code",
            "Send the task again with Crossdock's SDK or CLI.",
        )
    folder = top
    for part in parts if member.isdir() else parts[:-1]:
        folder /= part
        if folder not in real_folders:
            if folder.is_symlink() or not folder.is_dir():
                folder.mkdir()
            real_folders.add(folder)
    if member.issym():
        os.symlink(member.linkname, folder / parts[-1])
    elif content := tar.extractfile(member):
        mode = 0o777 if member.mode & stat.S_IXUSR else 0o666
        with open(os.open(folder / parts[-1], os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            shutil.copyfileobj(content, file, _CHUNK)
