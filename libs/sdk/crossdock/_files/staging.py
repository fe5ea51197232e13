"""A download on its way to its destination: a hidden file beside it, renamed once its digest matches.

A large one has a name that the next download finds again, and is written in order, so what a cut leaves is
the file's start. That is hashed again with the rest, so nothing is taken on trust.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from crossdock._api import Record
from crossdock._files.parallel import Call
from crossdock._files.reading import chunks_of
from crossdock.errors import CrossdockError, NotFound

UNFINISHED = re.compile(r"\.crossdock-[0-9a-f]{16}(\.part)?")
RESUMABLE = ".part"

_WORTH_A_THREAD = 4 * 2**20


class Staged:
    def __init__(self, file: FileIO) -> None:
        self._file = file
        self._hasher = hashlib.sha256()
        self.size = 0

    def take_up(self, size: int) -> None:
        """Goes on from what the file holds, unless that is more than `size`."""
        if os.fstat(self._file.fileno()).st_size > size:
            self.empty()
        for chunk in chunks_of(self._file, size):
            self._hasher.update(chunk)
            self.size += len(chunk)

    def append(self, piece: memoryview) -> None:
        if len(piece) < _WORTH_A_THREAD:
            self._hasher.update(piece)
            self._write(piece)
        else:
            hashing = Call(self._hasher.update, piece)
            self._write(piece)
            hashing.result()
        self.size += len(piece)

    def empty(self) -> None:
        self._file.truncate(self._file.seek(0))
        self._hasher, self.size = hashlib.sha256(), 0

    def matches(self, file: Record) -> bool:
        return bool(self._hasher.hexdigest() == file["digest"])

    def _write(self, piece: memoryview) -> None:
        while piece:
            piece = piece[self._file.write(piece) :]


@contextmanager
def staged(file: Record, destination: Path, resumable: bool = False) -> Iterator[Staged]:
    """Becomes `destination` after the block, if it matches the file. Else it stays only to be resumed."""
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        name = hashlib.sha256(os.fsencode(f"{file['digest']}/{destination.name}")).hexdigest()[:16]
        path = destination.with_name(f".crossdock-{name}{RESUMABLE}")
        opened = _claim(path) if resumable else None
        if opened is None:
            path, resumable = destination.with_name(f".crossdock-{os.urandom(8).hex()}"), False
            opened = FileIO(path, "x+")
        with opened:
            writing = Staged(opened)
            try:
                if resumable:
                    writing.take_up(file["size"])
                yield writing
                if writing.matches(file):
                    os.close(os.dup(opened.fileno()))  # NFS tells of a failed write at a close.
                    path.replace(destination)
                else:
                    path.unlink()
            except BaseException as error:
                if not (resumable and writing.size) or isinstance(error, (OSError, NotFound)):
                    with suppress(OSError):
                        path.unlink()
                raise
    except OSError as error:
        raise CrossdockError(
            f"{destination} cannot be written: {error.strerror}", "Make room there, or choose another place."
        ) from None


def _claim(path: Path) -> FileIO | None:
    """None unless it is a plain file of this user's, with no other name, that no other download is writing."""
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    except OSError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        found = os.fstat(descriptor)
        ours = stat.S_ISREG(found.st_mode) and found.st_nlink == 1 and found.st_uid == os.geteuid()
        if os.path.samestat(found, os.lstat(path)):  # Whoever had the lock may have renamed it.
            if ours:
                return FileIO(descriptor, "r+")
            path.unlink()
    except (BlockingIOError, FileNotFoundError):
        pass
    except OSError:  # The file system has no locks, so nobody writes to it.
        with suppress(OSError):
            path.unlink()
    os.close(descriptor)
    return None
