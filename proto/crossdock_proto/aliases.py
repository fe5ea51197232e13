"""Aliases: `NAME@ALIAS` stands for one version of a model, and can move to another."""

import re
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field

from crossdock_proto.base import Contract, Id, Storable, new_id
from crossdock_proto.messages import MessageType

LATEST = "latest"


class Reference(NamedTuple):
    """`NAME@LABEL`, where the label is an alias, a version or `latest`."""

    name: str
    label: str

    @classmethod
    def parse(cls, text: str) -> "Reference | None":
        """A name may hold `@` itself, and a label cannot."""
        name, _, label = text.rpartition("@")
        fits = 0 < len(name) <= 256 and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", label)
        return cls(name, label.lower()) if fits else None

    @property
    def version(self) -> int | None:
        return int(self.label.removeprefix("v")) if re.fullmatch("v?[0-9]+", self.label) else None

    @property
    def is_alias(self) -> bool:
        return self.version is None and self.label != LATEST

    def __str__(self) -> str:
        return f"{self.name}@{self.label}"


def _names_a_model(text: str) -> str:
    if not (re.fullmatch("[0-9a-fA-F]{1,32}", text) or Reference.parse(text)):
        raise ValueError(
            "give a model's id or the start of it, NAME@ALIAS, NAME@v3 or NAME@latest; "
            "`crossdock model list` shows the models"
        )
    return text


ModelReference = Annotated[str, Storable, AfterValidator(_names_a_model)]
"""A model's id, a unique prefix of it, `NAME@ALIAS`, `NAME@v3` or `NAME@latest`."""


class AliasTarget(Contract):
    id: Id = Field(default_factory=new_id)
    """Of this move. Repeating it changes nothing, even after a later move."""
    model_id: ModelReference
    """A version of the alias's name."""
    expected: Literal["none"] | ModelReference | None = None
    """Move only if the alias points at this model now or, with `none`, does not exist."""


class AliasMove(Contract):
    """One change to an alias. The last is its present state."""

    id: Id
    team: str
    project: str
    """Of the model that it came to or, if it was removed, that it left."""
    name: str
    alias: str
    revision: int
    """Counts the alias's changes from 1, through removals too."""
    model_id: Id | None
    """Null if it was removed."""
    version: int | None
    previous_model_id: Id | None
    previous_version: int | None
    user: str
    by_task: Id | None
    """The task whose token was used."""
    moved_at: datetime


ALIAS_MOVED = MessageType("alias.moved", AliasMove, "An alias was made, or moved to another version.")
ALIAS_REMOVED = MessageType("alias.removed", AliasMove, "An alias was removed.")
