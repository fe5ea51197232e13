"""One upload of a set of files. Each is hashed first, and sent only if the store lacks it."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from pathlib import Path

from crossdock._api import Api, Record
from crossdock._files import bundles, wire
from crossdock._files.bundles import Pair
from crossdock._files.parallel import for_each
from crossdock._files.progress import Progress
from crossdock._files.reading import Buffers, changed, describe, read_into
from crossdock.errors import Conflict, CrossdockError, Invalid, NotFound, Unavailable

_BYTES_IN_FLIGHT = 8 * wire.PIECE
_PARTS_AT_ONCE = 8
_LARGE_AT_ONCE = 4
"""So that one is hashed, or verified by the registry, while another is on the wire."""
_SMALL_AT_ONCE = 4
_LOOKUP_BATCH = 1000
_SETBACKS = 4


class Sender:
    def __init__(self, api: Api, target: Record, progress: Progress) -> None:
        self._api, self._target, self._progress = api, target, progress
        self._shortcut = wire.Shortcut(api)
        self._buffers = Buffers(_BYTES_IN_FLIGHT)
        self._files: dict[Path, Record] = {}
        self._turns: dict[str, threading.Lock] = {}

    def send(self, sizes: dict[Path, int]) -> dict[Path, Record]:
        small = [path for path, size in sizes.items() if size <= wire.PIECE]
        for_each(self._describe, small, _SMALL_AT_ONCE)
        missing = self._missing([(self._files[path], path) for path in small])
        for_each(self._send_small, bundles.grouped(missing), _SMALL_AT_ONCE)
        large = sorted((path for path, size in sizes.items() if size > wire.PIECE), key=lambda p: -sizes[p])
        for_each(self._send_large, large, _LARGE_AT_ONCE)
        return self._files

    def _describe(self, path: Path) -> Record:
        self._files[path] = describe(path, lambda size: self._progress.add(hashed=size))
        return self._files[path]

    def _missing(self, pairs: Sequence[Pair]) -> list[Pair]:
        by_digest = {pair[0]["digest"]: pair for pair in pairs}
        files = [file for file, _ in by_digest.values()]
        missing = [by_digest[digest] for digest in look_up(self._api, files, self._target)]
        self._progress.add(had=_size(pairs) - _size(missing))
        return missing

    def _send_small(self, group: Sequence[Pair]) -> None:
        contents = [
            (file["digest"], read_into(memoryview(bytearray(file["size"])), path)) for file, path in group
        ]
        try:
            if len(contents) == 1:
                wire.put_whole(self._api, *contents[0], self._target)
            else:
                wire.put_bundle(self._api, bundles.pack(contents), self._target)
        except Invalid:
            for file, path in group:
                if describe(path) != file:
                    raise changed(path) from None
            raise
        self._progress.add(moved=_size(group))

    def _send_large(self, path: Path) -> None:
        file = self._describe(path)
        with self._turns.setdefault(file["digest"], threading.Lock()):  # A twin waits, and finds it stored.
            self._send_in_parts(file, path)

    def _send_in_parts(self, file: Record, path: Path) -> None:
        setbacks: list[CrossdockError] = []
        sent: tuple[str, int] | None = None
        while len(setbacks) < _SETBACKS:
            upload = self._api.post("/files/uploads", {**file, **self._target})
            if sent is None and not setbacks:
                self._progress.add(had=file["size"] if upload["stored"] else upload["arrived"])
            if upload["stored"]:
                return
            try:
                if not upload["parts"]:
                    self._complete(upload["id"])
                    return
                previous, sent = sent, (upload["id"], upload["parts"][0]["number"])
                if sent == previous:
                    setbacks.append(
                        Unavailable(f"the store does not keep the parts of {path}", "Tell the operator.")
                    )
                self._send_parts(upload, path)
            except (NotFound, Conflict) as error:  # The upload expired, or another client finished it.
                setbacks.append(error)
            except Invalid as error:  # Perhaps a part went bad on the way, and a fresh upload will do.
                if describe(path) != file:
                    raise changed(path) from None
                if any(isinstance(setback, Invalid) for setback in setbacks):
                    raise
                setbacks.append(error)
        raise setbacks[-1]

    def _send_parts(self, upload: Record, path: Path) -> None:
        def send(part: Record) -> None:
            with self._buffers.lend(part["size"]) as buffer:
                content = read_into(buffer, path, part["offset"])
                wire.put_part(self._api, self._shortcut, upload["id"], part, content)
            self._progress.add(moved=part["size"])

        for_each(send, upload["parts"], _PARTS_AT_ONCE)

    def _complete(self, upload_id: str) -> None:
        while not self._api.post("/files/uploads/{upload_id}/completion", upload_id=upload_id)["stored"]:
            pass


def look_up(api: Api, files: Sequence[Record], target: Record) -> list[str]:
    """The digests that the store lacks."""
    batches = (files[start : start + _LOOKUP_BATCH] for start in range(0, len(files), _LOOKUP_BATCH))
    answers = (api.post("/files/lookups", {"files": batch, **target}) for batch in batches)
    return [digest for answer in answers for digest in answer["digests"]]


def _size(pairs: Sequence[Pair]) -> int:
    return sum(file["size"] for file, _ in pairs)
