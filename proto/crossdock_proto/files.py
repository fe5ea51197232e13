"""Moving files to and from the store. A file is known by its digest, within one team."""

from typing import Annotated

from pydantic import Field, StringConstraints

from crossdock_proto.base import Contract, Digest, File, Id, Storable

WHOLE_LIMIT = 8 * 2**20
"""The largest file that one request can store. A larger one goes in parts."""
FILE_LIMIT = 2**40
BUNDLE_FILES = 1000

OutputUri = Annotated[str, StringConstraints(max_length=4096), Storable]
"""`s3://bucket/path`. Left out, it means the default store."""


class FileLookup(Contract):
    files: list[File] = Field(max_length=1000)
    output_uri: OutputUri | None = None
    for_checkpoint: bool = False
    """They last only while a checkpoint uses them. Other files stay until garbage is collected."""


class MissingFiles(Contract):
    digests: list[Digest]


class WantedFiles(Contract):
    digests: list[Digest] = Field(max_length=BUNDLE_FILES)


class NewUpload(File):
    """A team has one upload at a time of a file to a store, so asking again resumes it."""

    output_uri: OutputUri | None = None
    for_checkpoint: bool = False


class Part(Contract):
    number: int
    """From 1."""
    offset: int
    size: int
    url: str | None = None
    """Takes a PUT of the part, with no token. If it is null or out of reach, send the part to the API."""


class Upload(Contract):
    id: Id | None = None
    """Null once the file is stored."""
    stored: bool = False
    parts: list[Part] = Field(default_factory=list)
    """The first of the parts that are missing. Send them and ask again; with none left, complete it."""
    arrived: int = 0
    """The bytes that need not be sent again, when an upload is resumed."""


class FileLocation(File):
    url: str | None
    """Takes a GET, with no token. If it is null or out of reach, read the file from the API."""


class FileCheck(Contract):
    intact: bool | None
    """Whether a stored copy matches the digest; null while it is still being read."""
