"""Between a folder and a manifest: the list of its files, each with a path from the folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from crossdock._api import Api, Record
from crossdock._files.staging import UNFINISHED
from crossdock._files.transfer import download_files
from crossdock.errors import Invalid

_UNSAFE = re.compile(r"^[A-Za-z]:|[\\\x00-\x1f\x7f\ud800-\udfff]")


class Stamp(NamedTuple):
    size: int
    written: int
    inode: int


Stamps = dict[str, Stamp]


def checked(path: str) -> str:
    if {"", ".", ".."} & set(path.split("/")) or _UNSAFE.search(path):
        raise Invalid(
            f"{path!r} cannot be a path inside a folder",
            "A path is UTF-8 with no leading /, no .., no backslash and no control character.",
        )
    return path


def files_in(folder: Path, most: int) -> dict[str, Path]:
    """By path from the folder. Links are followed, as in a Hugging Face cache.

    Empty folders are left out, and so is what an unfinished download left.
    """
    found = {}
    try:
        for path, file in _walk(folder, "", ()):
            found[checked(path)] = file
            if len(found) > most:
                raise Invalid(
                    f"{folder} holds more than {most:,} files", "Pack the small ones into an archive."
                )
    except OSError as error:
        raise Invalid(f"{error.filename} cannot be read: {error.strerror}") from None
    return dict(sorted(found.items()))


def files_at(path: Path, most: int) -> dict[str, Path]:
    """A folder's files, or the one file."""
    return {checked(path.name): path} if path.is_file() else files_in(path, most)


def stamps_at(path: Path, most: int) -> Stamps:
    """Enough to tell later which files have changed. Empty if there is nothing at the path."""
    try:
        stats = {name: file.stat() for name, file in files_at(path, most).items()} if path.exists() else {}
    except OSError as error:
        raise Invalid(f"{error.filename} cannot be read: {error.strerror}") from None
    return {name: Stamp(stat.st_size, stat.st_mtime_ns, stat.st_ino) for name, stat in stats.items()}


def _walk(folder: Path, prefix: str, above: tuple[Path, ...]) -> Iterator[tuple[str, Path]]:
    real = folder.resolve()
    if real in above:
        raise Invalid(f"{folder} links to a folder that holds it", "Remove the link.")
    for entry in list(os.scandir(folder)):
        if entry.is_dir():
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", (*above, real))
        elif entry.is_file():
            if not UNFINISHED.fullmatch(entry.name):
                yield prefix + entry.name, folder / entry.name
        else:
            raise Invalid(
                f"{folder / entry.name} is a broken link, or not a regular file", "Remove it from the folder."
            )


def download_folder(api: Api, manifest: Sequence[Record], folder: Path) -> list[str]:
    """Returns the paths. Nothing is written outside `folder`, whatever the manifest or a link there says."""
    top = os.path.realpath(folder)
    for within in {checked(file["path"]).rpartition("/")[0] for file in manifest}:
        parent = folder / within
        if os.path.commonpath([top, os.path.realpath(parent)]) != top:
            raise Invalid(
                f"{parent} links to a place outside {folder}", "Remove the link, or use a new folder."
            )
    download_files(api, [(file, folder / file["path"]) for file in manifest])
    return [file["path"] for file in manifest]
