"""The base of every contract, and the small types that many of them share."""

import secrets
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints


class Contract(BaseModel):
    """Refuses unknown fields, so that a typing mistake in a request or a file is an error.

    What another service or release wrote may have gained fields: read that with `read`.
    """

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)

    @classmethod
    def read(cls, written: Any) -> Self:
        """Load JSON text or plain data, passing over fields that this release does not know."""
        if isinstance(written, str | bytes):
            return cls.model_validate_json(written, extra="ignore")
        return cls.model_validate(written, extra="ignore")


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("text cannot hold a NUL character")
    return text


Storable = AfterValidator(_storable)
Digits = BeforeValidator(lambda value: str(value) if type(value) is int else value)
"""Lets a whole number stand for its text. A fraction cannot, since 3.10 has by then become 3.1."""

Id = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
"""A record's id. Whoever creates the record chooses it, so that a repeated request is harmless."""
Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
"""The SHA-256 of a file's bytes."""
Slug = Annotated[str, StringConstraints(pattern=r"^[a-z0-9]([a-z0-9_-]{0,38}[a-z0-9])?$")]
"""A team's or cluster's name: safe in a path, a bus subject and a Kubernetes label."""
VariableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,127}$")]
Traceparent = Annotated[str, StringConstraints(pattern=r"^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$")]
Name = Annotated[str, StringConstraints(min_length=1, max_length=256), Storable]
Line = Annotated[str, StringConstraints(max_length=4096), Storable]
Text = Annotated[str, StringConstraints(max_length=1024 * 1024), Storable]
Tags = Annotated[list[Name], Field(max_length=100)]


class File(Contract):
    """Bytes in the file store."""

    digest: Digest
    size: int = Field(ge=0, le=2**50)


T = TypeVar("T")


class Page(Contract, Generic[T]):
    items: list[T]
    next_cursor: str | None = None
    """Pass as `cursor` for the next page; null on the last."""


class Problem(Contract):
    code: str
    message: str
    """What happened, and to what."""
    remedy: str | None = None
    """What to do next."""


class ErrorBody(Contract):
    error: Problem


def new_id() -> str:
    return secrets.token_hex(16)


def now() -> datetime:
    return datetime.now(UTC)
