"""Uploads and downloads. A file is the record `{"digest": ..., "size": ...}`.

Each request is repeated for `api.patience`, and a large file moves in pieces, so an outage costs only the
pieces in flight.
"""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from crossdock._api import Api, Record
from crossdock._files import wire
from crossdock._files.parallel import for_each, in_order
from crossdock.errors import Conflict, CrossdockError, Invalid, NotFound, Unavailable

PIECE = 8 * 2**20
"""A file up to this size moves in one request."""

_PART_BYTES_IN_FLIGHT = 6 * PIECE
"""For one large file."""
_RANGE = 4 * 2**20
"""Smaller than a part, since reading an answer holds its bytes twice."""
_RANGES_AT_ONCE = 6
_LARGE_AT_ONCE = 2
_SMALL_AT_ONCE = 8
_LOOKUP_BATCH = 1000
_SETBACKS = 4


class Damaged(CrossdockError):
    """What came back is not what was stored."""


def check_output_uri(api: Api, output_uri: str | None) -> None:
    """Raises, with the cause and the remedy, unless the registry can write there."""
    api.post("/stores/checks", query={"output_uri": output_uri})


def upload_file(api: Api, path: Path, output_uri: str | None = None) -> Record:
    return upload_files(api, [path], output_uri)[0]


def upload_files(
    api: Api, paths: Sequence[Path], output_uri: str | None = None, for_checkpoint: bool = False
) -> list[Record]:
    """Sends only what the store lacks. The records are in the order of `paths`."""
    target: Record = {"output_uri": output_uri, **({"for_checkpoint": True} if for_checkpoint else {})}
    files = list(in_order(describe, paths, _SMALL_AT_ONCE))
    by_digest = {file["digest"]: (file, path) for file, path in zip(files, paths)}
    missing: dict[str, None] = {}
    for start in range(0, len(files), _LOOKUP_BATCH):
        lookup = {"files": files[start : start + _LOOKUP_BATCH], **target}
        missing.update(dict.fromkeys(api.post("/files/lookups", lookup)["digests"]))
    shortcut = wire.Shortcut(api)

    def send(file: Record, path: Path) -> None:
        if file["size"] > PIECE:
            _send_in_parts(api, shortcut, file, path, target)
        else:
            wire.put_whole(api, file["digest"], _read(path, 0, file["size"]), target)

    _move(send, [by_digest[digest] for digest in missing])
    return files


def download_file(api: Api, file: Record, destination: Path) -> None:
    """`destination` appears, or is replaced, only once the bytes have matched the digest."""
    download_files(api, [(file, destination)])


def download_files(api: Api, wanted: Sequence[tuple[Record, Path]]) -> None:
    """A destination that already holds the right bytes is left alone."""
    shortcut = wire.Shortcut(api)

    def fetch(file: Record, destination: Path) -> None:
        if _holds(destination, file):
            return
        for last_try in (False, True):
            if _write_verified(_pieces(api, shortcut, file), file, destination):
                return
            if last_try or not _intact_in_store(api, file):
                raise Damaged(
                    f"{destination.name} came back damaged: its bytes do not have the digest {file['digest']}",
                    "Check any proxy on the way."
                    if last_try
                    else "Uploading the file again repairs the store.",
                )

    _move(fetch, wanted)


def describe(path: Path) -> Record:
    hasher, size = hashlib.sha256(), 0
    with _reading(path):
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise Invalid(f"{path} is not a regular file")
        with open(path, "rb") as file:
            while chunk := file.read(2**20):
                hasher.update(chunk)
                size += len(chunk)
    return {"digest": hasher.hexdigest(), "size": size}


def _move(work: Callable[[Record, Path], None], pairs: Sequence[tuple[Record, Path]]) -> None:
    for large, width in ((False, _SMALL_AT_ONCE), (True, _LARGE_AT_ONCE)):
        for_each(
            lambda pair: work(*pair), [pair for pair in pairs if (pair[0]["size"] > PIECE) == large], width
        )


def _send_in_parts(api: Api, shortcut: wire.Shortcut, file: Record, path: Path, target: Record) -> None:
    setbacks: list[CrossdockError] = []
    sent: tuple[str, int] | None = None
    while len(setbacks) < _SETBACKS:
        upload = api.post("/files/uploads", {**file, **target})
        if upload["stored"]:
            return
        try:
            if not upload["parts"]:
                while not api.post("/files/uploads/{upload_id}/completion", upload_id=upload["id"])["stored"]:
                    pass
                return
            previous, sent = sent, (upload["id"], upload["parts"][0]["number"])
            if sent == previous:
                setbacks.append(
                    Unavailable(f"the store does not keep the parts of {path}", "Tell the operator.")
                )
            _send_parts(api, shortcut, upload, path)
        except (NotFound, Conflict) as error:  # The upload expired, or another client finished it.
            setbacks.append(error)
        except Invalid as error:  # Perhaps a part went bad on the way, and a fresh upload will do.
            if describe(path) != file:
                raise _changed(path) from None
            if any(isinstance(setback, Invalid) for setback in setbacks):
                raise
            setbacks.append(error)
    raise setbacks[-1]


def _send_parts(api: Api, shortcut: wire.Shortcut, upload: Record, path: Path) -> None:
    def send(part: Record) -> None:
        wire.put_part(api, shortcut, upload["id"], part, _read(path, part["offset"], part["size"]))

    for_each(send, upload["parts"], max(1, _PART_BYTES_IN_FLIGHT // upload["parts"][0]["size"]))


def _read(path: Path, offset: int, size: int) -> bytes:
    with _reading(path), open(path, "rb") as file:
        file.seek(offset)
        content = file.read(size)
    if len(content) != size:
        raise _changed(path)
    return content


def _changed(path: Path) -> Invalid:
    return Invalid(f"{path} changed while it was being uploaded", "Upload it once it is complete.")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}") from None


def _holds(path: Path, file: Record) -> bool:
    with suppress(OSError, Invalid):
        return bool(path.stat().st_size == file["size"] and describe(path)["digest"] == file["digest"])
    return False


def _pieces(api: Api, shortcut: wire.Shortcut, file: Record) -> Iterator[bytes]:
    size = file["size"]
    if size <= PIECE:
        yield wire.get_whole(api, file["digest"])
        return
    location = api.get("/files/{digest}/location", digest=file["digest"])
    ranges = [range(start, min(start + _RANGE, size)) for start in range(0, size, _RANGE)]
    yield from in_order(lambda each: wire.get_range(api, shortcut, location, each), ranges, _RANGES_AT_ONCE)


def _write_verified(pieces: Iterable[bytes], file: Record, destination: Path) -> bool:
    staging, hasher = destination.with_name(f".crossdock-{os.urandom(8).hex()}"), hashlib.sha256()
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with open(staging, "xb") as written:
            for piece in pieces:
                hasher.update(piece)
                written.write(piece)
        if hasher.hexdigest() != file["digest"]:
            return False
        staging.replace(destination)
        return True
    except OSError as error:
        raise CrossdockError(
            f"{destination} cannot be written: {error.strerror}", "Make room there, or choose another place."
        ) from None
    finally:
        with suppress(OSError):
            staging.unlink()


def _intact_in_store(api: Api, file: Record) -> bool:
    """Asking also makes the registry take the next upload of a damaged file."""
    while (intact := api.post("/files/{digest}/checks", digest=file["digest"])["intact"]) is None:
        pass
    return bool(intact)
