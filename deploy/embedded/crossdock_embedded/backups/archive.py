"""A backup's file: a zip archive, whose manifest names every other member with its digest. See docs/backups.md."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import IO, Annotated, Literal

from pydantic import Field, StringConstraints, ValidationError

from crossdock._limits import in_units
from crossdock.errors import Invalid
from crossdock_proto.base import Contract, Digest

FORMAT = 1
MANIFEST = "manifest.json"
MANIFEST_LIMIT = 2**30
_CHUNK = 2**20
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, OSError)
"""What zipfile raises, by where the damage lies."""

Identifier = Annotated[str, StringConstraints(pattern=r"^[a-z_][a-z0-9_]{0,62}$")]


class Schema(Contract):
    migrations: dict[str, list[int]]
    """By component: the numbers of those that were applied."""
    tables: dict[Identifier, list[Identifier]]
    """Each one's columns, in the order of its member."""
    sequences: dict[Identifier, int]


class StoredFile(Contract):
    place: str
    key: Annotated[str, StringConstraints(pattern=r"^v1(/[\w-][\w.-]*)+$")]
    digest: Digest
    size: int = Field(ge=0)
    lost: bool = False
    """The store lacked it, or held other bytes."""


class Files(Contract):
    default_place: str
    stored: list[StoredFile]


class Addresses(Contract):
    """Of a `crossdock up`: those that running jobs and endpoints' clients have been given."""

    host: str
    ports: dict[str, int]


class Manifest(Contract):
    kind: Literal["crossdock-backup"]
    format: int
    release: str
    taken_at: datetime
    schemas: dict[str, Schema]
    """By service."""
    files: Files | None
    """None if the file store was left out."""
    addresses: Addresses | None
    members: dict[str, Digest]


def table_member(service: str, table: str) -> str:
    return f"database/{service}/{table}.tsv"


def key_member(name: str) -> str:
    return f"keys/{name}"


def file_member(digest: str) -> str:
    return f"files/{digest}"


class Writer:
    """Only ever appends, so it can write to a pipe."""

    def __init__(self, into: zipfile.ZipFile) -> None:
        self.members: dict[str, str] = {}
        self._zip = into

    @contextmanager
    def member(self, name: str, *, compress: bool = True) -> Iterator[Callable[[bytes], None]]:
        self._zip.compression = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
        hasher = hashlib.sha256()
        with self._zip.open(name, "w", force_zip64=True) as file:

            def write(chunk: bytes) -> None:
                hasher.update(chunk)
                file.write(chunk)

            yield write
        self.members[name] = hasher.hexdigest()

    def withdraw(self, name: str) -> None:
        """Its bytes stay in the file, but the archive no longer lists them, and the name is free again."""
        self.members.pop(name, None)
        self._zip.filelist.remove(self._zip.NameToInfo.pop(name))

    def finish(self, manifest: Manifest) -> None:
        """Last, so that a backup that broke off has none."""
        written = manifest.model_dump_json().encode()
        if len(written) > MANIFEST_LIMIT:
            raise Invalid(
                f"the backup's manifest is over {in_units(MANIFEST_LIMIT)}, so it could not be restored",
                "Give --no-files, and back the file store up by its own means.",
            )
        self._zip.writestr(MANIFEST, written, zipfile.ZIP_DEFLATED)


@contextmanager
def writing(file: IO[bytes]) -> Iterator[Writer]:
    with zipfile.ZipFile(file, "w", compresslevel=1) as into:
        yield Writer(into)


class Reader:
    def __init__(self, file: IO[bytes], name: str) -> None:
        self._name = name
        try:
            self._zip = zipfile.ZipFile(file)
            size = self._zip.getinfo(MANIFEST).file_size
            with self._zip.open(MANIFEST) as member:  # Given no size, it would inflate past the stated one.
                written = member.read(size) if size <= MANIFEST_LIMIT else None
            head = None if written is None else json.loads(written)
        except _DAMAGE:
            raise Invalid(f"{name} is cut short or damaged, or is not a backup of Crossdock") from None
        if written is None:
            raise self.damaged(f"its manifest is over {in_units(MANIFEST_LIMIT)}")
        if isinstance(head, dict) and isinstance(head.get("format"), int) and head["format"] > FORMAT:
            raise Invalid(
                f"{name} has the backup format {head['format']}, and this release reads up to {FORMAT}",
                "Restore it with the release that made it, or a later one.",
            )
        try:
            self.manifest = Manifest.read(written)
        except ValidationError:
            raise self.damaged("its manifest cannot be read") from None

    def verify(self) -> None:
        """Reads all of it."""
        for name in self.manifest.members:
            for _ in self.chunks(name):
                pass

    def chunks(self, name: str) -> Iterator[bytes]:
        hasher = hashlib.sha256()
        try:
            wanted = self.manifest.members[name]
            with self._zip.open(name) as member:
                while chunk := member.read(_CHUNK):
                    hasher.update(chunk)
                    yield chunk
        except _DAMAGE:
            raise self.damaged(f"{name} is missing or cannot be read") from None
        if hasher.hexdigest() != wanted:
            raise self.damaged(f"{name} does not match its digest")

    def damaged(self, how: str) -> Invalid:
        return Invalid(f"{self._name} is damaged: {how}", "Use another copy, or an earlier backup.")
