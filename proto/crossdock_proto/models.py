"""Models: immutable sets of files, and the registry's events."""

import hashlib
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from crossdock_proto.aliases import ModelReference
from crossdock_proto.base import Contract, Digest, File, Id, Line, Name, Tags, Text, new_id
from crossdock_proto.files import OutputUri
from crossdock_proto.messages import MessageType

MAX_FILES = 10_000


def _inside(path: str) -> str:
    names = path.split("/")
    if {"", ".", ".."} & set(names) or re.search(r"^[A-Za-z]:|[\\\x00-\x1f\x7f]", path):
        raise ValueError(
            f"{path!r} must be a path inside the model: no leading /, no .., no backslash, no control character"
        )
    if any(len(name.encode()) > 255 for name in names):
        raise ValueError(f"{path!r} holds a name of more than 255 bytes")
    return path


class ModelFile(File):
    path: Annotated[str, Field(max_length=1024), AfterValidator(_inside)]
    """From the model's folder, with `/` between names."""


def _fit_in_one_folder(files: list[ModelFile]) -> list[ModelFile]:
    """On every system: macOS takes names that differ only in letter case for one."""
    seen: set[str] = set()
    for file in sorted(files, key=lambda file: len(file.path)):
        path = file.path.casefold()
        if path in seen:
            raise ValueError(f"{file.path!r} is listed twice, letter case aside")
        if any(path[: slash.start()] in seen for slash in re.finditer("/", path)):
            raise ValueError(f"{file.path!r} lies under another file")
        seen.add(path)
    return sorted(files, key=lambda file: file.path)


Manifest = Annotated[
    list[ModelFile], Field(min_length=1, max_length=MAX_FILES), AfterValidator(_fit_in_one_folder)
]


def manifest_digest(files: Iterable[ModelFile]) -> str:
    """The SHA-256 of what `sha256sum` prints for the files, in order of path."""
    lines = (f"{file.digest}  {file.path}\n" for file in sorted(files, key=lambda file: file.path))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


class MetadataItem(Contract):
    value: Line
    type: Line = ""


Labels = Annotated[dict[Name, int], Field(max_length=100_000)]
Metadata = Annotated[dict[Name, MetadataItem], Field(max_length=1000)]
Layout = Literal["folder", "file"]


class ModelDetails(Contract):
    """What describes a model, can be large, and can change."""

    comment: Text = ""
    labels: Labels = Field(default_factory=dict)
    """A classifier's classes."""
    design: Text = ""
    """Its configuration, as free text."""
    metadata: Metadata = Field(default_factory=dict)
    uri: Line = ""
    """Where it came from, or the address that another client knows it by."""


class ModelSource(Contract):
    """Where a model was imported from."""

    uri: Annotated[Line, Field(max_length=2048)]
    """`hf://ORG/NAME`, or a folder's `file://` URI."""
    commit: Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")] | None = None
    revision: Name | None = None
    """The branch or tag that was asked for."""
    license: Name | None = None
    """As the model's card states it."""


class Adapter(Contract):
    """Weights that work only on top of another model."""

    kind: str
    """PEFT's name for the method, in lower case, such as `lora`; or `unknown`."""
    base_id: Id | None
    """Null if the registry did not have its base."""
    base_name: str | None
    """What its `adapter_config.json` calls the base."""


class NewModel(ModelDetails):
    """Its files must be stored first."""

    id: Id = Field(default_factory=new_id)
    name: Name
    project: Name | None = None
    """Default: the task's, or `Default`."""
    task_id: Id | None = None
    """Default: the task whose token this is, unless the model is imported."""
    parent: ModelReference | None = None
    """Default: an adapter's base, or the task's only input model."""
    source: ModelSource | None = None
    """If the name has a version with these files from this source and commit, that one is returned."""
    framework: Name | None = None
    tags: Tags = Field(default_factory=list)
    system_tags: Tags = Field(default_factory=list)
    iteration: int | None = Field(None, ge=-(2**63), lt=2**63)
    published: bool = False
    layout: Layout = "folder"
    files: Manifest
    output_uri: OutputUri | None = None
    upload_seconds: float = Field(0, ge=0, le=30 * 86400)
    """How long storing the files took. A length of time, since a node's clock may be wrong."""

    @model_validator(mode="after")
    def _one_file(self) -> Self:
        if self.layout == "file" and len(self.files) != 1:
            raise ValueError('the layout "file" takes exactly one file')
        return self


class ModelState(Contract):
    """A model without its files and details, as lists and events carry it."""

    id: Id
    team: str
    user: str
    project: str
    name: str
    version: int
    """Counts the team's models of this name, from 1. A number is never used twice."""
    revision: int
    """Grows with every change to this record."""
    framework: str | None
    tags: Tags
    system_tags: Tags
    task_id: Id | None
    attempt: int | None
    """The number of the task's attempt that made it."""
    parent: Id | None
    """The model that it was made from."""
    adapter: Adapter | None = None
    source: ModelSource | None = None
    aliases: list[str] = Field(default_factory=list)
    """Those that point at it. They have events of their own, and do not change `revision`."""
    iteration: int | None
    published: bool
    """Its authors call it finished."""
    layout: Layout
    """Whether a local copy is the folder, or the one file in it."""
    digest: Digest
    """Of the whole: see `manifest_digest`."""
    size: int
    file_count: int
    output_uri: str | None
    traceparent: str | None
    """Of its `upload` span. An endpoint continues the trace from there."""
    created_at: datetime
    updated_at: datetime

    @property
    def title(self) -> str:
        return f"{self.name}@v{self.version}"


class Model(ModelDetails, ModelState):
    files: list[ModelFile]
    """In order of path."""


class ModelEdit(Contract):
    """Fields left out stay as they are. A model's name, files and lineage never change."""

    tags: Tags | None = None
    add_tags: Tags = Field(default_factory=list)
    remove_tags: Tags = Field(default_factory=list)
    system_tags: Tags | None = None
    framework: Name | None = None
    published: bool | None = None
    comment: Text | None = None
    labels: Labels | None = None
    design: Text | None = None
    metadata: Metadata | None = None


MODEL_REGISTERED = MessageType("model.registered", ModelState, "A model was stored whole.")
MODEL_UPDATED = MessageType("model.updated", ModelState, "A model's tags or details changed.")
MODEL_DELETED = MessageType("model.deleted", ModelState, "A model was deleted.")
