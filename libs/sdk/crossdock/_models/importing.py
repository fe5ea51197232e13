"""Copies a model from the Hugging Face Hub or a folder into the registry."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from crossdock._api import Api, Record, new_id
from crossdock._files import folders
from crossdock._files.transfer import check_output_uri, missing_paths, upload_files
from crossdock._models import hub
from crossdock._models.arguments import MOST_FILES, PathLike
from crossdock._models.choosing import Choice, choose
from crossdock.errors import CrossdockError, Invalid


class Imported(NamedTuple):
    record: Record
    is_new: bool
    duplicates: list[str]


def import_model(
    api: Api, source: PathLike, fields: Record, include: Sequence[str], exclude: Sequence[str]
) -> Imported:
    """`fields` are those of a new model. One that was imported before takes only their tags and `published`."""
    new = {"id": new_id(), **{field: value for field, value in fields.items() if value}}
    if "parent" in new:  # What is wrong with these two should show before a long download.
        new["parent"] = api.get("/models/{model_id}", model_id=new["parent"])["id"]
    if "output_uri" in new:
        check_output_uri(api, new["output_uri"])
    given = os.fspath(source)
    register = _from_hub if given.lower().startswith(hub.SCHEME) else _from_disk
    record, choice = register(api, given, new, include, exclude)
    is_new = record["id"] == new["id"]
    if not is_new and (new.get("tags") or new.get("published")):
        edit = {"add_tags": new.get("tags", []), "published": new.get("published")}
        record = api.patch("/models/{model_id}", edit, model_id=record["id"])
    return Imported(record, is_new, choice.duplicates)


def _from_hub(
    api: Api, url: str, stated: Record, include: Sequence[str], exclude: Sequence[str]
) -> tuple[Record, Choice]:
    model = hub.HubModel(url)
    choice = _choice(url, model.digests, include, exclude)
    new = {"name": model.name, **stated, "source": model.source}
    if earlier := _earlier(api, new, choice.taken):
        if damaged := missing_paths(api, earlier["files"], earlier["output_uri"]):
            _copy(api, model, damaged, new)
        return earlier, choice
    return api.post("/models", {**new, "files": _copy(api, model, choice.taken, new)}), choice


def _copy(api: Api, model: hub.HubModel, names: Sequence[str], new: Record) -> list[Record]:
    downloaded = model.download(names)
    files = _stored(api, names, downloaded, new)
    for file, path in zip(files, downloaded):
        if model.digests[file["path"]] not in (None, file["digest"]):
            raise CrossdockError(
                f"{file['path']} does not have the digest that the Hub states",
                f"Delete {path.resolve()}, and import again.",
            )
    return files


def _earlier(api: Api, new: Record, paths: list[str]) -> Record | None:
    """Spares the download. The registry looks again, so that two imports at once also make one version."""
    for each in api.pages("/models", {"name": new["name"], "limit": 500}):
        if (
            all((each["source"] or {}).get(key) == new["source"][key] for key in ("uri", "commit"))
            and each["output_uri"] == new.get("output_uri")
            and new.get("parent") in (None, each["parent"])
        ):
            record: Record = api.get("/models/{model_id}", model_id=each["id"])
            if sorted(file["path"] for file in record["files"]) == paths:
                return record
    return None


def _from_disk(
    api: Api, given: str, stated: Record, include: Sequence[str], exclude: Sequence[str]
) -> tuple[Record, Choice]:
    if given.startswith("file:///"):
        given = unquote(urlsplit(given).path)
    elif scheme := re.match("[A-Za-z][A-Za-z0-9+]*://", given):  # The rest may hold a credential.
        raise Invalid(
            f"a model cannot be imported from {scheme[0]}", "Give hf://ORG/NAME, a folder or a file."
        )
    root = Path(os.path.abspath(os.path.expanduser(given)))
    if not (given and os.path.exists(root)):
        raise Invalid(f'there is no folder or file "{given}"', "A model on the Hub is hf://ORG/NAME.")
    paths = folders.files_at(root, MOST_FILES)
    choice = _choice(given, paths, include, exclude)
    layout = "file" if root.is_file() else "folder"
    new = {"name": root.name, **stated, "source": {"uri": root.as_uri()}, "layout": layout}
    files = _stored(api, choice.taken, [paths[path] for path in choice.taken], new)
    return api.post("/models", {**new, "files": files}), choice


def _choice(source: str, paths: Collection[str], include: Sequence[str], exclude: Sequence[str]) -> Choice:
    choice = choose(paths, include, exclude)
    if not choice.taken:
        some = f"It has {', '.join(sorted(paths)[:10])}{', ...' * (len(paths) > 10)}" if paths else None
        raise Invalid(f"{source} has no file{' that the patterns take' * bool(include or exclude)}", some)
    if len(choice.taken) > MOST_FILES:
        raise Invalid(f"{source} has more than {MOST_FILES:,} files", "Choose some with include or exclude.")
    return choice


def _stored(api: Api, names: Sequence[str], paths: Sequence[Path], new: Record) -> list[Record]:
    stored = upload_files(api, paths, new.get("output_uri"))
    return [{"path": name, **file} for name, file in zip(names, stored)]
