"""A version's files on this machine."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from crossdock._api import Api, Record
from crossdock._datasets.inputs import find, title
from crossdock._files import cache, folders
from crossdock._limits import in_units
from crossdock.errors import Invalid


def manifest(api: Api, dataset: Record) -> list[Record]:
    return list(api.pages("/datasets/{dataset}/files", {"limit": 10_000}, dataset=dataset["id"]))


def cached_copy(api: Api, dataset: Record) -> Path:
    """Read-only, since a task that wrote through its link would change the data of others that are running."""

    def fill(folder: Path) -> list[str]:
        paths = copy_to(api, dataset, folder)
        for path in paths:
            with suppress(OSError):  # It may be another user's, or the file system may have no modes.
                (folder / path).chmod((folder / path).stat().st_mode & 0o444)
        return paths

    return cache.local_copy(folders.checked(dataset["digest"]), dataset["size"], fill)


def copy_to(api: Api, dataset: Record, folder: Path) -> list[str]:
    return folders.download_folder(api, manifest(api, dataset), folder)


def record_use(api: Api, task_id: str, dataset: Record, as_newest: bool = False) -> None:
    use = {"dataset_id": dataset["id"], "as_newest": as_newest}
    api.post("/tasks/{task_id}/datasets", use, task_id=task_id)


def place_inputs(api: Api, task: Record, code: Path, cwd: Path, say: Callable[[str], None]) -> None:
    """For the runner. Folders are the attempt's own, so that what a script adds stays out of the cache."""
    for taken in task["datasets"]:
        dataset, path = find(api, title(taken)), taken["path"] or taken["name"]
        target = cwd / path
        if not Path(os.path.realpath(target.parent)).is_relative_to(os.path.realpath(code)):
            raise Invalid(
                f'"{path}" lies behind a link that leaves the code', "Give the dataset another path."
            )
        if any(os.path.lexists(each) and not each.is_dir() for each in target.parents):
            raise Invalid(f'"{path}" lies under a file of the code', "Give the dataset another path.")
        replacing = ", in place of the code's own" if os.path.lexists(target) else ""
        say(f"Dataset {title(dataset)} ({in_units(dataset['size'])}) goes to {path}{replacing}")
        record_use(api, task["id"], dataset)
        copy = cached_copy(api, dataset)
        remove(target)
        paths = [folders.checked(file["path"]) for file in manifest(api, dataset)]
        for folder in {os.path.dirname(each) for each in paths}:
            (target / folder).mkdir(parents=True, exist_ok=True)
        for each in paths:
            os.symlink(os.path.join(copy, each), os.path.join(target, each))


def remove(path: Path) -> None:
    """A link is removed, and not what it leads to."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
