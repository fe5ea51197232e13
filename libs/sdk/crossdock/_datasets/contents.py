"""The files of a version that is being made."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from crossdock._api import Api, Record
from crossdock._files import folders
from crossdock._files.transfer import describe, upload_files
from crossdock.errors import Conflict, Invalid

MOST_FILES = 100_000

_MOST_LOOKED_AT = 10 * MOST_FILES


class Contents:
    def __init__(self, inherited: Iterable[Record] = ()) -> None:
        self.files = {file["path"]: {"digest": file["digest"], "size": file["size"]} for file in inherited}
        self._sources: dict[str, Path] = {}
        self._unsent: set[str] = set()

    def add(self, sources: Mapping[str, Path]) -> tuple[int, int]:
        """How many are new, and how many changed."""
        if len(self.files.keys() | sources.keys()) > MOST_FILES:
            raise Invalid(f"a dataset can have {MOST_FILES:,} files at most", "Pack small ones into shards.")
        differing = {
            path: file
            for path, source in sources.items()
            if (file := describe(source)) != self.files.get(path)
        }
        changed = len(differing.keys() & self.files.keys())
        self.files.update(differing)
        self._sources.update(sources)
        self._unsent.update(differing)
        return len(differing) - changed, changed

    def remove(self, paths: Sequence[str]) -> int:
        for path in paths:
            del self.files[path]
            self._sources.pop(path, None)
            self._unsent.discard(path)
        return len(paths)

    def upload(self, api: Api, output_uri: str | None) -> None:
        self.store(api, {path: self._sources[path] for path in sorted(self._unsent)}, output_uri)

    def store(self, api: Api, sources: Mapping[str, Path], output_uri: str | None) -> None:
        """Adds and uploads at once, which reads an unchanged file only one time."""
        self.files.update(zip(sources, upload_files(api, list(sources.values()), output_uri)))
        self._sources.update(sources)
        self._unsent.difference_update(sources)

    def register(self, api: Api, fields: Record, output_uri: str | None) -> Record:
        if not self.files:
            raise Invalid(f'the dataset "{fields["name"]}" would have no file', "Add some first.")
        self.upload(api, output_uri)
        try:
            return self._post(api, fields)
        except Conflict:  # Files that waited for longer than the grace may have been collected.
            self.store(api, dict(self._sources), output_uri)
            return self._post(api, fields)

    def _post(self, api: Api, fields: Record) -> Record:
        files = [{"path": path, **file} for path, file in self.files.items()]
        return dict(api.post("/datasets", {**fields, "files": files}))


def checked_name(name: str) -> str:
    """The registry's rule, applied before an upload that may take hours."""
    if re.search(r"^$|^[.~\s]|\s$|[/\\@:\x00-\x1f\x7f-\x9f\ud800-\udfff]", name) or len(name.encode()) > 128:
        raise Invalid(
            f"{name!r} cannot be a dataset's name",
            "A name has up to 128 bytes, no / \\ @ : or control character, "
            "no . or ~ at its start and no space at either end.",
        )
    return name


def chosen(
    source: Path, wildcards: Sequence[str], base: Path | None, under: str | None, recursive: bool
) -> dict[str, Path]:
    """By their paths in the dataset. A wildcard is matched from the right, as `Path.rglob` does."""
    found = folders.files_at(source, _MOST_LOOKED_AT)
    top = Path(os.path.abspath(source.parent if source.is_file() else source))
    base = Path(os.path.abspath(base)) if base else top
    if not top.is_relative_to(base):
        raise Invalid(f"{source} does not lie in the local_base_folder {base}")
    prefix = PurePosixPath(inner(under), top.relative_to(base))
    patterns = [each.removeprefix("**/") for each in wildcards if each] or ["*"]
    return {
        folders.checked(str(prefix / path)): file
        for path, file in found.items()
        if any(PurePosixPath(path).match(each) and (recursive or _as_deep(path, each)) for each in patterns)
    }


def matching(paths: Iterable[str], pattern: str | None, recursive: bool) -> list[str]:
    """Those that `pattern` names, as a file, a folder or a wildcard."""
    name = inner(pattern)
    return sorted(
        path
        for path in paths
        if path == name
        or (lies_in(path, name) and (recursive or os.path.dirname(path) == name))
        or (fnmatchcase(path, name) and (recursive or _as_deep(path, name)))
    )


def inner(path: str | None) -> str:
    """The dataset's top is the empty path."""
    return "/".join(name for name in str(path or "").split("/") if name not in ("", "."))


def lies_in(path: str, folder: str) -> bool:
    return not folder or path.startswith(f"{folder}/")


def _as_deep(path: str, pattern: str) -> bool:
    return path.count("/") == pattern.count("/")
