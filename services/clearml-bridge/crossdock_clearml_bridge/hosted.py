"""What lies at an address of the file host, for the caller's team."""

import hashlib
from collections.abc import AsyncGenerator

from crossdock_chassis.problems import Forbidden, NotFound, TooLarge
from crossdock_clearml_bridge import addresses
from crossdock_clearml_bridge.calls import Call
from crossdock_clearml_bridge.envelope import Broken
from crossdock_proto.base import Contract, File
from crossdock_proto.files import FileLocation
from crossdock_proto.identity import Role
from crossdock_proto.models import Model, ModelFile


class Content(Contract):
    """One file, or a folder that travels as a zip."""

    file: File | None = None
    folder: list[ModelFile] | None = None
    upload_seconds: float = 0


async def reading_team(call: Call) -> str:
    if not (caller := await call.api.identity()).team:
        raise Forbidden(f"a {caller.kind}'s token belongs to no team")
    if caller.attempt_id:  # Its token still says who it is once it has ended, but then opens nothing.
        await call.api.send("GET", f"/tasks/{caller.task_id}/state")
    return caller.team


async def writing_team(call: Call) -> str:
    """For a change to the bridge's own tables, which no other service guards."""
    if not (caller := await call.api.identity()).role.covers(Role.MEMBER):
        raise Forbidden(
            f'{caller.name} is a {caller.role} of team "{caller.team}", and this needs the role member',
            "Ask one of the team's admins.",
        )
    return await reading_team(call)


async def at_url(call: Call, url: str) -> Content | None:
    for path in addresses.paths_in(url):
        if content := await at_path(call, path):
            return content
    return None


async def at_path(call: Call, path: str) -> Content | None:
    if (stored := addresses.stored_at(path)) is None:
        query = "SELECT content FROM paths WHERE team = $1 AND path = $2"
        record = None if "\0" in path else await call.database.fetchval(query, await reading_team(call), path)
        return Content.read(record) if record else None
    try:
        if stored.kind == "files":
            found = await call.api.get(f"/files/{stored.key}/location", FileLocation)
            return Content(file=File(digest=found.digest, size=found.size))
        model = await call.api.get(f"/models/{stored.key}", Model)
    except NotFound:
        return None
    if model.layout == "folder":
        return Content(folder=model.files)
    return Content(file=File(digest=model.files[0].digest, size=model.files[0].size))


async def put(call: Call, path: str, content: Content) -> None:
    await call.database.execute(
        "INSERT INTO paths VALUES ($1, $2, $3) ON CONFLICT (team, path) DO UPDATE SET content = $3",
        *(await writing_team(call), path, content),
    )


async def forget(call: Call, path: str) -> None:
    """The bytes are left to garbage collection."""
    query = "DELETE FROM paths WHERE team = $1 AND path = $2"
    await call.database.execute(query, await writing_team(call), path)


async def chunks(call: Call, file: File) -> AsyncGenerator[bytes]:
    """The client checks no digest, so the last chunk is held back until the whole has matched."""
    digest, held = hashlib.sha256(), b""
    async with call.api.request("GET", f"/files/{file.digest}") as response:
        async for chunk in response.content.iter_any():
            if held:
                yield held
            digest.update(held := chunk)
    if digest.hexdigest() != file.digest:
        raise Broken(f"the stored file {file.digest} is damaged", "Ask the operator to restore it.")
    yield held


async def read(call: Call, url: str, limit: int) -> bytes | None:
    """A small file's bytes, or None if the address is not one of a file that the team has."""
    content = await at_url(call, url)
    if content is None or content.file is None:
        return None
    if content.file.size > limit:
        raise TooLarge(f"{addresses.name_in(url)} is larger than {limit // 2**20} MiB")
    try:
        return b"".join([chunk async for chunk in chunks(call, content.file)])
    except NotFound:
        return None
