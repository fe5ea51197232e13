"""HTTP in: files and stores."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, Header, Request, Response
from fastapi.responses import StreamingResponse

from crossdock_chassis.dependencies import Db, Member, Peer, Viewer, provided
from crossdock_chassis.problems import TooLarge
from crossdock_model_registry import bundles, holds, parts
from crossdock_model_registry.files import Files
from crossdock_model_registry.stores.directory import Stores
from crossdock_model_registry.uploads import Uploads
from crossdock_proto.base import Digest, File, Id, Slug
from crossdock_proto.files import (
    WHOLE_LIMIT,
    FileCheck,
    FileLocation,
    FileLookup,
    MissingFiles,
    NewUpload,
    OutputUri,
    Upload,
    WantedFiles,
)
from crossdock_proto.routes import API, INTERNAL

router = APIRouter(prefix=API, tags=["files"])
internal = APIRouter(prefix=INTERNAL, tags=["internal"])

KnownStores = Annotated[Stores, provided(Stores)]
StoredFiles = Annotated[Files, provided(Files)]
OpenUploads = Annotated[Uploads, provided(Uploads)]

_OCTETS = "application/octet-stream"
_BYTES: dict[str, Any] = {"content": {_OCTETS: {"schema": {"type": "string", "format": "binary"}}}}


@router.post("/stores/checks", status_code=204)
async def check_store(caller: Member, stores: KnownStores, output_uri: OutputUri | None = None) -> None:
    """Try a write to the place, and say why if it fails."""
    await stores.check(caller.team, output_uri)


@internal.post("/teams/{team}/store-checks", status_code=204)
async def check_team_store(
    team: Slug, _: Peer, stores: KnownStores, output_uri: OutputUri | None = None
) -> None:
    await stores.check(team, output_uri)


@router.post("/files/lookups")
async def find_missing_files(
    lookup: FileLookup, caller: Member, db: Db, stores: KnownStores, files: StoredFiles
) -> MissingFiles:
    """Which of these files must be sent."""
    place = stores.place_for(caller.team, lookup.output_uri)
    digests = [file.digest for file in lookup.files]
    await holds.add(db, caller.team, place, digests, holds.holder(caller, lookup.for_checkpoint))
    return MissingFiles(digests=await files.missing(caller.team, place, lookup.files))


@router.post("/files/uploads")
async def resume_upload(
    new: NewUpload, caller: Member, db: Db, stores: KnownStores, uploads: OpenUploads
) -> Upload:
    """Begin or resume a file's upload in parts, and learn which parts to send."""
    place = stores.place_for(caller.team, new.output_uri)
    await holds.add(db, caller.team, place, [new.digest], holds.holder(caller, new.for_checkpoint))
    return await uploads.resume(caller.team, place, new)


@router.put(
    "/files/uploads/{upload_id}/parts/{number}", status_code=204, openapi_extra={"requestBody": _BYTES}
)
async def put_part(
    upload_id: Id,
    number: int,
    content_length: Annotated[int, Header(include_in_schema=False)],
    request: Request,
    caller: Member,
    uploads: OpenUploads,
) -> None:
    await uploads.write_part(caller.team, upload_id, number, content_length, request.stream())


@router.post("/files/uploads/{upload_id}/completion")
async def complete_upload(upload_id: Id, caller: Member, uploads: OpenUploads) -> Upload:
    """Join the parts and verify the whole. Answers within 20 seconds: ask again until it is `stored`."""
    return await uploads.complete(caller.team, upload_id)


@router.put("/files/{digest}", openapi_extra={"requestBody": _BYTES})
async def put_file(
    digest: Digest,
    request: Request,
    caller: Member,
    db: Db,
    stores: KnownStores,
    files: StoredFiles,
    output_uri: OutputUri | None = None,
    for_checkpoint: bool = False,
) -> File:
    """Store a file of up to 8 MiB."""
    place, content = stores.place_for(caller.team, output_uri), await _body(request)
    await holds.add(db, caller.team, place, [digest], holds.holder(caller, for_checkpoint))
    await files.put(caller.team, place, {digest: content})
    return File(digest=digest, size=len(content))


@router.post("/files/bundles", status_code=204, openapi_extra={"requestBody": _BYTES})
async def put_bundle(
    request: Request,
    caller: Member,
    db: Db,
    stores: KnownStores,
    files: StoredFiles,
    output_uri: OutputUri | None = None,
    for_checkpoint: bool = False,
) -> None:
    """Store up to 1,000 files, in a body of up to 8 MiB: for each, the line `DIGEST SIZE` and then its bytes."""
    place, contents = stores.place_for(caller.team, output_uri), bundles.unpack(await _body(request))
    await holds.add(db, caller.team, place, list(contents), holds.holder(caller, for_checkpoint))
    await files.put(caller.team, place, contents)


@router.post("/files/bundles/reads", response_class=Response, responses={200: _BYTES})
async def get_bundle(wanted: WantedFiles, caller: Viewer, files: StoredFiles) -> Response:
    """A bundle of these files, up to 8 MiB of them. Ask for one that is left out by itself, to learn why."""
    return Response(bundles.pack(await files.read_small(caller.team, wanted.digests)), media_type=_OCTETS)


async def _body(request: Request) -> bytes:
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > WHOLE_LIMIT:
            raise TooLarge(f"one request stores {WHOLE_LIMIT // 2**20} MiB at most", "Upload it in parts.")
    return bytes(content)


@router.get("/files/{digest}", response_class=Response, responses={200: _BYTES, 206: _BYTES})
async def get_file(
    digest: Digest,
    caller: Viewer,
    files: StoredFiles,
    byte_range: Annotated[str | None, Header(alias="Range")] = None,
) -> Response:
    """A file's bytes, or one range of them. The reader checks them against the digest."""
    copies = await files.copies(caller.team, digest)
    size = copies[0].size
    wanted = parts.byte_range(byte_range, size) if byte_range else range(size)
    headers = {
        "Content-Length": str(len(wanted)),
        "Accept-Ranges": "bytes",
        "X-Content-Type-Options": "nosniff",
    }
    if byte_range:
        headers["Content-Range"] = f"bytes {wanted.start}-{wanted.stop - 1}/{size}"
    first, rest = await files.open(copies, wanted)
    return StreamingResponse(_chained(first, rest), 206 if byte_range else 200, headers, _OCTETS)


async def _chained(first: bytes, rest: AsyncGenerator[bytes]) -> AsyncIterator[bytes]:
    async with aclosing(rest):
        yield first
        async for chunk in rest:
            yield chunk


@router.get("/files/{digest}/location")
async def locate_file(digest: Digest, caller: Viewer, files: StoredFiles) -> FileLocation:
    return await files.locate(caller.team, digest)


@router.post("/files/{digest}/checks")
async def check_file(digest: Digest, caller: Viewer, files: StoredFiles) -> FileCheck:
    """Have the registry read the file again. If it is damaged, its next upload replaces it."""
    return FileCheck(intact=await files.check(caller.team, digest))
