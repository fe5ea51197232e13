"""A model as the client thinks of it: made before its files, and open to any change. Pure.

Crossdock's models are made of their files and never get others. So each set of files that the client gives its
model becomes one of ours, and the card keeps what ours cannot: all of it until there are files, and afterwards
later changes to the name, project and lineage.
"""

import hashlib
import json
import posixpath
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import Field

from crossdock_clearml_bridge import addresses
from crossdock_clearml_bridge.calls import Body
from crossdock_clearml_bridge.envelope import Json
from crossdock_clearml_bridge.hosted import Content
from crossdock_proto.base import Id, Name, Tags
from crossdock_proto.models import Model, ModelDetails, ModelEdit, ModelFile, ModelState, NewModel

PACKAGE = "package"
"""The system tag by which the client unpacks a model's zip."""
FIELDS = (
    *("id", "name", "user", "company", "created", "last_update", "task", "parent", "project", "iteration"),
    *("tags", "system_tags", "framework", "ready", "comment", "design", "labels", "metadata", "uri"),
)
DETAILS = {"comment", "design", "labels", "metadata", "uri"}
"""Lists of our models lack these."""

_SHARED = ("framework", "tags", "system_tags", "published", "comment", "labels", "design", "metadata")
"""Once there is a model of ours, it holds these."""
_NO_FILE_YET = ("/uploading_file", "/failed_uploading")


class Card(ModelDetails):
    name: Name
    user: str
    created_at: datetime
    project_id: Id | None = None
    task_id: Id | None = None
    parent: Id | None = None
    iteration: int | None = Field(None, ge=-(2**63), lt=2**63)
    framework: Name | None = None
    tags: Tags = Field(default_factory=list)
    system_tags: Tags = Field(default_factory=list)
    published: bool = False
    in_store: bool = False
    """Whether `uri` is where its newest version was uploaded to, and not some place that only the client reaches."""


class Known(NamedTuple):
    """A model, whether the client made it or not."""

    id: str
    """The one that it was made with, which is also that of its first version."""
    team: str
    card: Card
    versions: tuple[str, ...] = ()
    """Our models' ids, oldest first."""
    revision: int = 0
    """Of its row, or 0 if it has none."""
    newest: ModelState | None = None

    @property
    def shown_id(self) -> str:
        """The client takes this over, so that an id which a script prints is one that can be served."""
        return self.versions[-1] if self.versions else self.id

    def with_newest(self, model: ModelState) -> "Known":
        shared = {name: getattr(model, name) for name in _SHARED if hasattr(model, name)}
        return self._replace(card=self.card.model_copy(update=shared), newest=model)


def of_ours(model: ModelState, project_id: str | None) -> Known:
    """For one that the client did not make."""
    own = {"name", "user", "created_at", "task_id", "parent", "iteration"}
    card = Card(**model.model_dump(include=own), project_id=project_id, in_store=True)
    return Known(model.id, model.team, card, (model.id,)).with_newest(model)


def to_keep(known: Known) -> Json:
    return known.card.model_dump(mode="json", exclude=set(_SHARED) if known.versions else None)


def theirs(known: Known, files_url: str) -> Json:
    card, newest = known.card, known.newest
    is_our_folder = newest and newest.layout == "folder" and not card.uri
    return {
        "id": known.shown_id,
        "name": card.name,
        "user": card.user,
        "company": known.team,
        "created": card.created_at,
        "last_update": newest.updated_at if newest else card.created_at,
        "task": card.task_id,
        "parent": card.parent,
        "project": card.project_id,
        "iteration": card.iteration,
        "tags": card.tags,
        "system_tags": list(dict.fromkeys([*card.system_tags, *[PACKAGE] * bool(is_our_folder)])),
        "framework": card.framework,
        "ready": card.published,
        "comment": card.comment,
        "design": {"design": card.design},
        "labels": card.labels,
        "metadata": {key: {"key": key, **dict(item)} for key, item in card.metadata.items()},
        "uri": _address(card, newest, files_url) if newest and card.in_store else card.uri,
    }


def _address(card: Card, newest: ModelState, files_url: str) -> str:
    own = (
        newest.files[0].path if isinstance(newest, Model) and newest.layout == "file" else f"{card.name}.zip"
    )
    name = addresses.name_in(card.uri) or posixpath.basename(own)
    return addresses.stored_url(files_url, addresses.Stored("models", newest.id), name)


class Item(Body):
    key: str
    value: str | None = None
    type: str | None = None


class Changes(Body):
    """What the client leaves out, or gives as null, stays as it is."""

    uri: str | None = None
    name: str | None = None
    comment: str | None = None
    tags: list[str] | None = None
    system_tags: list[str] | None = None
    framework: str | None = None
    design: dict[str, Any] | None = None
    labels: dict[str, int] | None = None
    ready: bool | None = None
    project: str | None = None
    parent: str | None = None
    task: str | None = None
    iteration: int | None = None
    metadata: dict[str, Item] | list[Item] | None = None

    def ours(self) -> Json:
        """Without `uri`, which takes more than a new name."""
        same = {"comment", "tags", "system_tags", "labels", "iteration"}
        result = self.model_dump(include=same, exclude_none=True)
        named = {"name": self.name, "framework": self.framework, "parent": self.parent}
        named |= {"project_id": self.project, "task_id": self.task}
        result |= {name: value for name, value in named.items() if value}
        if self.ready is not None:
            result["published"] = self.ready
        if self.design is not None:
            text = self.design.get("design", self.design) or ""
            result["design"] = text if isinstance(text, str) else json.dumps(text)
        if self.metadata is not None:
            items = self.metadata.values() if isinstance(self.metadata, dict) else self.metadata
            result["metadata"] = {
                each.key: {"value": each.value or "", "type": each.type or ""} for each in items
            }
        return result


def changed(card: Card, changes: Json) -> Card:
    result = Card.model_validate(card.model_dump() | changes)
    # An upload's thread sends all the tags as it last read them, which may be from before the script added this.
    if PACKAGE in card.system_tags and PACKAGE not in result.system_tags:
        result.system_tags.append(PACKAGE)
    return result


def is_news(known: Known, uri: str) -> bool:
    """The client sends back the address that it last read, which may be out of date."""
    if uri.endswith(_NO_FILE_YET):
        return not known.versions
    stored = next(map(addresses.stored_at, addresses.paths_in(uri)), None)
    return not (stored and stored.key in known.versions)


def next_version(known: Known, content: Content, project: str | None) -> NewModel:
    """Its id follows from what came before, so that a repeat makes no second one."""
    card = known.card
    files = content.folder or [ModelFile(path=addresses.name_in(card.uri), **dict(content.file or {}))]
    after = " ".join([*known.versions[-1:], card.name, *(f"{file.digest} {file.path}" for file in files)])
    return NewModel(
        **card.model_dump(include={*_SHARED, "name", "uri", "task_id", "parent", "iteration"}),
        id=hashlib.sha256(after.encode()).hexdigest()[:32] if known.versions else known.id,
        project=project,
        layout="folder" if content.folder else "file",
        files=files,
        upload_seconds=content.upload_seconds,
    )


def edit_for(model: ModelState, card: Card) -> ModelEdit | None:
    """Only what differs, so that someone else's change to another field is not undone."""
    differing = {name: getattr(card, name) for name in _SHARED if getattr(card, name) != getattr(model, name)}
    return ModelEdit(**differing) if differing else None
