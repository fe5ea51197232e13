"""Takes a run's uploads into its folder the way that the store would, so that whatever uploads needs no other way."""

from __future__ import annotations

import io
import json
import os
import threading
from hashlib import sha256
from pathlib import Path
from typing import Any

from crossdock._api import Record, new_id
from crossdock._files.transfer import describe
from crossdock._offline.folder import RunFolder
from crossdock.errors import Invalid, NotFound

_PART = 8 * 2**20


class KeptFiles:
    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._uploads: dict[str, Record] = {}
        self._lock = threading.Lock()

    def answer(self, method: str, path: str, options: Record) -> Any:
        """None for a request that only the store can answer."""
        if method == "GET":
            return self._read(path, options)
        with self._run.writing():
            if path == "/stores/checks" and self._run.offline:
                return b""  # The upload checks it.
            if path == "/files/lookups":
                asked = json.loads(options["data"])
                return {"digests": [file["digest"] for file in asked["files"] if not self._has(file, asked)]}
            if path == "/files/{digest}" and method == "PUT":
                return self._put_whole(options["digest"], options["data"], options.get("query") or {})
            if path == "/files/bundles":
                return self._put_bundle(options["data"], options.get("query") or {})
            if path == "/files/bundles/reads" and self._run.cut_off:
                return b""  # Then each is asked for by itself.
            if path == "/files/uploads":
                return self._begin(json.loads(options["data"]))
            if path == "/files/uploads/{upload_id}/parts/{number}":
                return self._put_part(options["upload_id"], options["number"], options["data"])
            if path == "/files/uploads/{upload_id}/completion":
                return self._complete(options["upload_id"])
        return None

    def _read(self, path: str, options: Record) -> Any:
        if "digest" not in options or not (kept := self._run.files / options["digest"]).is_file():
            return None
        if path == "/files/{digest}/location":
            return {"digest": kept.name, "size": kept.stat().st_size, "url": None}
        first, _, last = (options.get("headers") or {}).get("Range", "").removeprefix("bytes=").partition("-")
        with open(kept, "rb") as file:
            start = file.seek(int(first or 0))
            return file.read(int(last) + 1 - start if last else -1)

    def _has(self, file: Record, target: Record) -> bool:
        if found := (self._run.files / file["digest"]).is_file():
            self._note(file["digest"], target)
        return bool(found)

    def _put_whole(self, digest: str, content: bytes, target: Record) -> Record:
        draft = self._draft(new_id())
        try:
            draft.write_bytes(content)
            self._keep(draft, sha256(content).hexdigest(), digest, target)
        finally:
            draft.unlink(missing_ok=True)
        return {"digest": digest, "size": len(content)}

    def _put_bundle(self, bundle: bytes, target: Record) -> bytes:
        stream = io.BytesIO(bundle)
        while line := stream.readline():
            digest, size = line.decode().split()
            self._put_whole(digest, stream.read(int(size)), target)
        return b""

    def _begin(self, new: Record) -> Record:
        if self._has(new, new):
            return {"id": None, "stored": True, "parts": []}
        with self._lock:
            known = (each for each in self._uploads.values() if each["digest"] == new["digest"])
            if (upload := next(known, None)) is None:
                upload = {**new, "id": new_id(), "missing": set(range(0, new["size"], _PART))}
                self._draft(upload["id"]).touch()
                self._uploads[upload["id"]] = upload
            parts = [
                {"number": at // _PART + 1, "offset": at, "size": min(_PART, new["size"] - at), "url": None}
                for at in sorted(upload["missing"])
            ]
        return {"id": upload["id"], "stored": False, "arrived": 0, "parts": parts}

    def _put_part(self, upload_id: str, number: int, content: bytes) -> bytes:
        upload, offset = self._upload(upload_id), (number - 1) * _PART
        with open(self._draft(upload_id), "r+b") as draft:
            draft.seek(offset)
            draft.write(content)
        with self._lock:
            upload["missing"].discard(offset)
        return b""

    def _complete(self, upload_id: str) -> Record:
        with self._lock:
            upload, draft = self._upload(upload_id), self._draft(upload_id)
            del self._uploads[upload_id]
            try:
                self._keep(draft, describe(draft)["digest"], upload["digest"], upload)
            finally:
                draft.unlink(missing_ok=True)
        return {"id": None, "stored": True, "parts": []}

    def _upload(self, upload_id: str) -> Record:
        if upload_id not in self._uploads:  # It began at the store. The sender starts it again, here.
            raise NotFound("the connection was lost during the upload")
        return self._uploads[upload_id]

    def _draft(self, name: str) -> Path:
        self._run.files.mkdir(exist_ok=True)
        return self._run.files / f".{name}"

    def _keep(self, draft: Path, found: str, digest: str, target: Record) -> None:
        if found != digest:
            raise Invalid("a file changed while it was being copied", "Upload it once it is complete.")
        with open(draft, "rb") as written:  # The script may delete its own copy next.
            os.fsync(written.fileno())
        draft.replace(self._run.files / digest)
        self._note(digest, target)

    def _note(self, digest: str, target: Record) -> None:
        self._run.append({"kind": "file", "digest": digest, "output_uri": target.get("output_uri")})
