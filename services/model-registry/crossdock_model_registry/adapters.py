"""Recognises a PEFT adapter, such as a LoRA, among new models, and finds its base.

The registry does it, so that it holds for every client, and for a command with no SDK lines.
"""

import json
import re
from collections.abc import Sequence
from contextlib import aclosing, suppress
from pathlib import PurePosixPath
from typing import Any

from crossdock_chassis.database import Queries
from crossdock_chassis.problems import Invalid, NotFound
from crossdock_model_registry import model_rows, naming
from crossdock_model_registry.files import Files
from crossdock_proto.models import Adapter, ModelFile, ModelState

_CONFIG = "adapter_config.json"
_LARGEST_CONFIG = 2**20
_OWN_WEIGHTS = re.compile(r"model[^/]*\.safetensors|pytorch_model[^/]*\.bin")
_HUB_CACHE = re.compile(r"/models--([^/]+)/snapshots/([0-9a-f]{40})(/|$)")

Config = dict[str, Any]


async def read_config(files: Files, team: str, manifest: Sequence[ModelFile]) -> Config | None:
    """None unless it is an adapter. One that cannot be read is empty: a training's result is not refused for it."""
    config = next((file for file in manifest if file.path == _CONFIG), None)
    if config is None or any(_OWN_WEIGHTS.fullmatch(file.path) for file in manifest):
        return None
    with suppress(NotFound, ValueError, RecursionError):
        copies = await files.copies(team, config.digest)
        if 0 < copies[0].size <= _LARGEST_CONFIG:
            first, rest = await files.open(copies, range(copies[0].size))
            async with aclosing(rest):
                read = json.loads(b"".join([first, *[chunk async for chunk in rest]]))
            return read if isinstance(read, dict) else {}
    return {}


async def describe(
    db: Queries, team: str, config: Config, parent: str | None, inputs: Sequence[str]
) -> Adapter:
    """The base, if the registry has it, cannot be deleted before the transaction ends."""
    name = _text(config, "base_model_name_or_path")
    base_id = parent or (name and await _named(db, team, name, _text(config, "revision"), inputs))
    base: ModelState | None = None
    if base_id:
        with suppress(NotFound):
            base = await model_rows.locked(db, team, base_id)
    kind = (_text(config, "peft_type") or "unknown")[:64].lower()
    if base and base.adapter:  # Training went on from that adapter, which keeps its own base in place.
        return Adapter(kind=kind, base_id=base.adapter.base_id, base_name=name or base.adapter.base_name)
    return Adapter(kind=kind, base_id=base.id if base else None, base_name=name)


def _text(config: Config, key: str) -> str | None:
    value = config.get(key)
    return value[:1024] if isinstance(value, str) and value and value.isprintable() else None


async def _named(
    db: Queries, team: str, name: str, revision: str | None, inputs: Sequence[str]
) -> str | None:
    """`name` is whatever the script gave to `from_pretrained`."""
    # A copy in the model cache lies in a folder that is named after its digest.
    if digests := re.findall("(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])", name):
        query = """SELECT id FROM models WHERE team = $1 AND summary ->> 'digest' = ANY($2)
                   ORDER BY id = ANY($3) DESC, position DESC LIMIT 1"""
        if found := await db.fetchval(query, team, digests, inputs):
            return str(found)
    if "@" in name or len(name) == 32:
        with suppress(NotFound, Invalid):
            return await naming.resolve(db, team, name)
    if cached := _HUB_CACHE.search(name):
        return await _imported(db, team, f"hf://{cached[1].replace('--', '/')}", cached[2], inputs)
    if name.startswith("/"):
        return await _imported(db, team, PurePosixPath(name).as_uri(), None, inputs)
    return await _imported(db, team, f"hf://{name}", revision, inputs)


async def _imported(
    db: Queries, team: str, uri: str, revision: str | None, inputs: Sequence[str]
) -> str | None:
    found: str | None = await db.fetchval(
        """SELECT id FROM models WHERE team = $1 AND lower(summary -> 'source' ->> 'uri') = lower($2)
               AND ($3::text IS NULL OR $3 IN (summary -> 'source' ->> 'commit', summary -> 'source' ->> 'revision'))
           ORDER BY id = ANY($4) DESC, position DESC LIMIT 1""",
        *(team, uri, revision, inputs),
    )
    return found
