"""A task's artifacts. The client records one before it uploads the file, but names the digest, which is enough."""

import re
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from crossdock_clearml_bridge import addresses, hosted
from crossdock_clearml_bridge.calls import Body, Call
from crossdock_clearml_bridge.envelope import Json
from crossdock_proto.base import File
from crossdock_proto.tasks import Artifact, Task

_HASH, _SIZE = "sha256", "bytes"
"""In the metadata of one that lies elsewhere. The client checks a pickle against the first."""


class _TypeData(Body):
    preview: str | None = None
    content_type: str | None = None


class Key(Body):
    key: str


class Theirs(Key):
    type: str = "custom"
    mode: Literal["input", "output"] | None = None
    uri: str | None = None
    hash: str | None = None
    content_size: int | None = Field(None, ge=0)
    timestamp: int | None = Field(None, ge=0, lt=2**35)
    type_data: _TypeData | None = None
    display_data: list[tuple[str, str]] | None = None


def to_theirs(call: Call, task: Task) -> list[Json]:
    return [_shown(call.files_url, name, artifact) for name, artifact in task.artifacts.items()]


def _shown(files_url: str, name: str, artifact: Artifact) -> Json:
    metadata, file = dict(artifact.metadata), artifact.file
    if file:
        uri = addresses.stored_url(
            files_url, addresses.Stored("files", file.digest), artifact.filename or name
        )
        place = {"uri": uri, "hash": file.digest, "content_size": file.size}
    else:
        size = int(metadata.pop(_SIZE)) if re.fullmatch("[0-9]{1,18}", metadata.get(_SIZE, "")) else None
        place = {"uri": artifact.uri, "hash": metadata.pop(_HASH, None), "content_size": size}
    return place | {
        "key": name,
        "type": artifact.type,
        "mode": artifact.mode,
        "timestamp": int(artifact.created_at.timestamp()) if artifact.created_at else None,
        "type_data": {"preview": artifact.preview, "content_type": artifact.content_type or None},
        "display_data": [list(pair) for pair in metadata.items()],
    }


async def to_ours(call: Call, task: Task | None, theirs: list[Json]) -> Json:
    """A merge patch of `artifacts`, after which these are all that the task has."""
    given = [Theirs.model_validate(each) for each in theirs]
    gone = (task.artifacts.keys() if task else set()) - {each.key for each in given}
    return dict.fromkeys(gone) | await patch_for(call, task, given)


async def patch_for(call: Call, task: Task | None, given: list[Theirs]) -> Json:
    patch = {}
    for theirs in given:
        before = task.artifacts.get(theirs.key) if task else None
        if before and Theirs.model_validate(_shown(call.files_url, theirs.key, before)) == theirs:
            continue
        record = _recorded(theirs, await _file(call, theirs)).model_dump(mode="json")
        record["metadata"] = dict.fromkeys(before.metadata if before else ()) | record["metadata"]
        patch[theirs.key] = record
    return patch


async def _file(call: Call, theirs: Theirs) -> File | None:
    if not addresses.is_ours(theirs.uri or ""):
        return None
    if theirs.hash and re.fullmatch("[0-9a-f]{64}", theirs.hash) and theirs.content_size is not None:
        return File(digest=theirs.hash, size=theirs.content_size)
    content = await hosted.at_url(call, theirs.uri or "")
    return content.file if content else None


def _recorded(theirs: Theirs, file: File | None) -> Artifact:
    data, metadata = theirs.type_data or _TypeData(), dict(theirs.display_data or ())
    if file is None:
        facts = {_HASH: theirs.hash, _SIZE: theirs.content_size}
        metadata |= {name: str(fact) for name, fact in facts.items() if fact is not None}
    return Artifact(
        type=theirs.type,
        mode=theirs.mode or "output",
        file=file,
        filename=addresses.name_in(theirs.uri or "") if file else "",
        uri="" if file else theirs.uri or "",
        content_type=data.content_type or "",
        preview=(data.preview or "").replace("\0", ""),
        metadata=metadata,
        created_at=datetime.fromtimestamp(theirs.timestamp, UTC) if theirs.timestamp else None,
    )
