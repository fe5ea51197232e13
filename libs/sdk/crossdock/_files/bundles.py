"""Small files travel many to a request, each as the line `DIGEST SIZE` and then its bytes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from crossdock._api import Record

Pair = tuple[Record, Path]

_MOST_BYTES = 4 * 2**20
_MOST_FILES = 250


def grouped(pairs: Sequence[Pair]) -> list[list[Pair]]:
    """A file that is too large to share a bundle is a group of its own."""
    groups: list[list[Pair]] = []
    size = 0
    for pair in sorted(pairs, key=lambda pair: pair[0]["size"]):
        size += pair[0]["size"]
        if not groups or size > _MOST_BYTES or len(groups[-1]) == _MOST_FILES:
            groups.append([])
            size = pair[0]["size"]
        groups[-1].append(pair)
    return groups


def pack(contents: Iterable[tuple[str, memoryview]]) -> bytes:
    return b"".join(f"{digest} {len(content)}\n".encode() + content for digest, content in contents)


def unpack(bundle: bytes) -> dict[str, memoryview]:
    """As far as it makes sense: the caller checks each file, and asks again for those that are not right."""
    contents, start = {}, 0
    while (end := bundle.find(b"\n", start, start + 80)) >= 0:
        digest, _, size = bundle[start:end].partition(b" ")
        if not size.isdigit():
            break
        start = end + 1 + int(size)
        contents[digest.decode("latin-1")] = memoryview(bundle)[end + 1 : start]
    return contents
