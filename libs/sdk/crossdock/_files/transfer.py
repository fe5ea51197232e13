"""Uploads and downloads. A file is the record `{"digest": ..., "size": ...}`.

Each request is repeated for `api.patience`, and a large file moves in pieces, so an outage costs only the
pieces in flight.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from crossdock._api import Api, Record
from crossdock._files.progress import shown
from crossdock._files.reading import describe, size_of
from crossdock._files.receiving import Damaged, Receiver
from crossdock._files.sending import Sender, look_up
from crossdock._files.wire import PIECE

__all__ = [
    "PIECE",
    "Damaged",
    "check_output_uri",
    "describe",
    "download_file",
    "download_files",
    "missing_paths",
    "upload_file",
    "upload_files",
]


def check_output_uri(api: Api, output_uri: str | None) -> None:
    """Raises, with the cause and the remedy, unless the registry can write there."""
    api.post("/stores/checks", query={"output_uri": output_uri})


def missing_paths(api: Api, manifest: Sequence[Record], output_uri: str | None) -> list[str]:
    """Those whose bytes the store lacks, or knows to be damaged."""
    files = [{"digest": file["digest"], "size": file["size"]} for file in manifest]
    missing = set(look_up(api, files, {"output_uri": output_uri}))
    return [file["path"] for file in manifest if file["digest"] in missing]


def upload_file(api: Api, path: Path, output_uri: str | None = None) -> Record:
    return upload_files(api, [path], output_uri)[0]


def upload_files(
    api: Api, paths: Sequence[Path], output_uri: str | None = None, for_checkpoint: bool = False
) -> list[Record]:
    """Sends only what the store lacks. The records are in the order of `paths`."""
    target: Record = {"output_uri": output_uri, **({"for_checkpoint": True} if for_checkpoint else {})}
    sizes = {path: size_of(path) for path in paths}
    with shown("push", sum(sizes.values())) as progress:
        files = Sender(api, target, progress).send(sizes)
    return [dict(files[path]) for path in paths]


def download_file(api: Api, file: Record, destination: Path) -> None:
    """`destination` appears, or is replaced, only once the bytes have matched the digest."""
    download_files(api, [(file, destination)])


def download_files(api: Api, wanted: Sequence[tuple[Record, Path]]) -> None:
    """A destination that already holds the right bytes is left alone."""
    with shown("pull", sum(file["size"] for file, _ in wanted)) as progress:
        Receiver(api, progress).receive(wanted)
