"""What pipelines and sweeps have in common. Each is a run: work that a service hands out as tasks."""

import json
import re
from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, Field, JsonValue

from crossdock_proto.base import Contract, Id, Name

LARGEST_VALUE = 64 * 1024
"""Bytes of JSON."""
_DEEPEST_VALUE = 32


def _starts_an_id(text: str) -> str:
    if not re.fullmatch("[0-9a-fA-F]{1,32}", text):
        raise ValueError("give a task's id or the start of it; `crossdock task list` shows the ids")
    return text.lower()


def storable(value: JsonValue, depth: int = 0) -> JsonValue:
    """Refuses what Postgres cannot keep as JSON, and what nests too deep to walk."""
    if depth > _DEEPEST_VALUE:
        raise ValueError(f"it nests more than {_DEEPEST_VALUE} levels deep")
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            storable(item, depth + 1)
    elif isinstance(value, str) and "\0" in value:
        raise ValueError("text cannot hold a NUL character")
    elif isinstance(value, float) and value - value != 0:
        raise ValueError(f"JSON has no {value}; give it as text")
    return value


def _small(value: JsonValue) -> JsonValue:
    if len(json.dumps(storable(value), ensure_ascii=False).encode()) > LARGEST_VALUE:
        raise ValueError(f"a value can have {LARGEST_VALUE // 1024} KiB; pass larger data as an artifact")
    return value


TaskId = Annotated[str, AfterValidator(_starts_an_id)]
"""Or a unique prefix of it."""
Value = Annotated[JsonValue, AfterValidator(_small)]
Values = Annotated[dict[Name, Value], Field(max_length=1000)]


class RunStatus(StrEnum):
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    ABORTED = "aborted"


class RunState(Contract):
    id: Id
    version: int
    """Grows with every change to it or to one of its steps or trials."""
    team: str
    user: str
    project: str
    name: str
    status: RunStatus
    reason: str | None = None
    """Why it failed or was stopped, or that it is stopping."""
    counts: dict[str, int] = Field(default_factory=dict)
    """How many of its steps or trials have each status."""
    traceparent: str
    created_at: datetime
    updated_at: datetime
    ended_at: datetime | None = None
