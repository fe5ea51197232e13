"""Artifacts: a file, a folder or plain data, kept in the store and recorded on a task by name."""

from __future__ import annotations

import json
import mimetypes
import os
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from datetime import datetime, timezone
from hashlib import sha256
from pathlib import Path
from typing import Any

from crossdock._api import Api, Record
from crossdock._files import cache, folders
from crossdock._files.transfer import download_file, upload_file
from crossdock.errors import Invalid

_MOST_FILES = 1_000_000
_PREVIEW = 1000


def upload_artifact(
    api: Api,
    task_id: str,
    name: str,
    artifact_object: object,
    output_uri: str | None = None,
    metadata: Mapping[str, object] | None = None,
) -> bool:
    """Returns once it is stored, replacing any artifact of that name. Text that names a path means that path."""
    with tempfile.TemporaryDirectory(prefix="crossdock-") as scratch:
        path, record = _as_file(name, artifact_object, Path(scratch))
        store(api, task_id, name, path, record, output_uri, metadata)
    return True


def store(
    api: Api,
    task_id: str,
    name: str,
    path: Path,
    record: Record,
    output_uri: str | None,
    metadata: Mapping[str, object] | None = None,
) -> None:
    """`record` is from `described`."""
    before = api.get("/tasks/{task_id}", task_id=task_id)["artifacts"].get(name, {})
    record["file"] = upload_file(api, path, output_uri)
    # A merge patch keeps what it does not name, so the earlier artifact's metadata is cleared key by key.
    given = {str(key): str(value) for key, value in (metadata or {}).items()}
    record["metadata"] = {**dict.fromkeys(before.get("metadata", ())), **given}
    record.update(mode="output", uri="", created_at=datetime.now(timezone.utc).isoformat())
    api.patch("/tasks/{task_id}", {"patch": {"artifacts": {name: record}}}, task_id=task_id)


class Artifact:
    def __init__(self, api: Api, name: str, record: Record) -> None:
        self._api = api
        self._record = record
        file = record.get("file") or {}
        self.name = name
        self.type: str = record["type"]
        self.mode: str = record["mode"]
        self.preview: str = record["preview"]
        self.metadata: dict[str, str] = record["metadata"]
        self.size: int | None = file.get("size")
        self.hash: str | None = file.get("digest")
        self.url: str = f"{api.credentials.url}/api/v1/files/{self.hash}" if file else record["uri"]

    def __repr__(self) -> str:
        return f"Artifact(name={self.name!r}, type={self.type!r}, size={self.size})"

    def get_local_copy(
        self, extract_archive: bool = True, raise_on_error: bool = True, force_download: bool = False
    ) -> str:
        """The path of a verified copy in the cache. A folder comes back as a folder. A failure always raises."""
        file = self._record.get("file")
        if not file:
            raise Invalid(f'the artifact "{self.name}" is not in the store', f"It lies at {self.url}.")
        if extract_archive and self.type == "archive":
            return str(cache.local_copy(_key(file, "/"), file["size"], self._unpack, force_download))
        name = folders.checked(Path(self._record["filename"]).name or "artifact")

        def fetch(folder: Path) -> list[str]:
            download_file(self._api, file, folder / name)
            return [name]

        return str(cache.local_copy(_key(file, name), file["size"], fetch, force_download) / name)

    def get(self, force_download: bool = False) -> Any:
        """The data that was given, or the `Path` of a local copy of the file or folder."""
        path = Path(self.get_local_copy(force_download=force_download))
        if self.type == "JSON":
            return json.loads(path.read_bytes())
        return path.read_bytes().decode() if self.type == "string" else path

    def copy_to(self, path: Path) -> None:
        """A file or a folder of your own, outside the cache."""
        if not self._record.get("file"):
            raise Invalid(f'the artifact "{self.name}" is not in the store', f"It lies at {self.url}.")
        if self.type == "archive":
            path.mkdir(parents=True, exist_ok=True)
            self._unpack(path)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            download_file(self._api, self._record["file"], path)

    def _unpack(self, folder: Path) -> list[str]:
        archive = folder / f".crossdock-{os.urandom(8).hex()}"
        try:
            download_file(self._api, self._record["file"], archive)
            with zipfile.ZipFile(archive) as zipped:
                paths = [folders.checked(item.filename) for item in zipped.infolist() if not item.is_dir()]
                zipped.extractall(folder, paths)
            return paths
        except zipfile.BadZipFile as error:
            raise Invalid(
                f'the artifact "{self.name}" cannot be unpacked: {error}', "Pass extract_archive=False."
            ) from None
        finally:
            archive.unlink(missing_ok=True)


def _key(file: Record, form: str) -> str:
    return sha256(f"artifact {file['digest']} {form}".encode()).hexdigest()


def _as_file(name: str, thing: object, scratch: Path) -> tuple[Path, Record]:
    if isinstance(thing, os.PathLike) or (
        isinstance(thing, str) and os.path.exists(os.path.expanduser(thing))
    ):
        path = Path(thing).expanduser()
        if path.is_dir():
            listing = _pack(path, scratch / "packed")
            return scratch / "packed", described("archive", f"{path.resolve().name}.zip", listing)
        return path, described("file", path.name, "")
    try:
        text = thing if isinstance(thing, str) else json.dumps(thing, indent=2, default=_plain)
        (scratch / "data").write_bytes(text.encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise Invalid(
            f'the artifact "{name}" is neither a path nor plain data: {error}',
            "Save it to a file, and give that.",
        ) from None
    kind, filename = ("string", "text.txt") if isinstance(thing, str) else ("JSON", "data.json")
    return scratch / "data", described(kind, filename, text)


def _plain(thing: Any) -> Any:
    """NumPy's and torch's numbers and arrays."""
    if hasattr(thing, "tolist"):
        return thing.tolist()
    raise TypeError(f"JSON cannot hold a {type(thing).__name__}")


def described(kind: str, filename: str, preview: str) -> Record:
    return {
        "type": kind,
        "filename": filename,
        "content_type": mimetypes.guess_type(filename)[0] or "application/octet-stream",
        "preview": preview[:_PREVIEW].replace("\0", ""),
    }


def _pack(folder: Path, archive: Path) -> str:
    """With no times, so that equal folders give equal bytes and are stored once. Returns the list of paths."""
    files = folders.files_in(folder, _MOST_FILES)
    try:
        with zipfile.ZipFile(archive, "w") as zipped:
            for name, path in files.items():
                with (
                    open(path, "rb") as source,
                    zipped.open(zipfile.ZipInfo(name), "w", force_zip64=True) as into,
                ):
                    shutil.copyfileobj(source, into, 2**20)
    except OSError as error:
        raise Invalid(f"{folder} cannot be packed in {archive.parent}: {error}") from None
    return "\n".join(files)
