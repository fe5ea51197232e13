"""`Dataset`, with ClearML's names. `verbose`, `show_progress` and `max_workers` are taken and change nothing."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from crossdock._api import Api, Record, new_id
from crossdock._datasets import contents, fetching
from crossdock._datasets.contents import Contents
from crossdock._datasets.inputs import find, title
from crossdock._matching import name_matches, tags_match
from crossdock._models.arguments import PathLike, caller, tag_list
from crossdock._runner.folder import AttemptFolder
from crossdock.errors import Conflict, CrossdockError, Invalid, NotFound


class Dataset:
    """One version. It enters the registry at `finalize`, and never changes afterwards."""

    def __init__(self, record: Record, draft: Contents | None = None, as_newest: bool = False) -> None:
        """Use `create` or `get`."""
        self._record = record
        self._draft = draft
        self._as_newest = as_newest
        self._output_uri: str | None = None

    def __repr__(self) -> str:
        return f"Dataset(id={self.id!r}, name={self.name!r}, version={self.version})"

    @classmethod
    def create(
        cls,
        dataset_name: str | None = None,
        dataset_project: str | None = None,
        dataset_tags: Sequence[str] | None = None,
        parent_datasets: Sequence[str | Dataset] | None = None,
        use_current_task: bool = False,
        *,
        output_uri: str | None = None,
        description: str | None = None,
    ) -> Dataset:
        """Starts with its parents' files, a later parent's winning. The name defaults to the first parent's."""
        api = caller()[0]
        given = [parent_datasets] if isinstance(parent_datasets, (str, Dataset)) else parent_datasets or ()
        parents = [find(api, each) if isinstance(each, str) else each._final() for each in given]
        if not (dataset_name or parents):
            raise Invalid("a dataset needs a name", "Give dataset_name.")
        record = {
            "id": new_id(),
            "name": contents.checked_name(dataset_name or parents[0]["name"]),
            "project": dataset_project,
            "tags": tag_list(dataset_tags),
            "description": description or "",
            "parents": [parent["id"] for parent in parents],
        }
        made = cls(record, Contents(file for parent in parents for file in fetching.manifest(api, parent)))
        made._output_uri = output_uri
        return made

    @classmethod
    def get(
        cls,
        dataset_id: str | None = None,
        dataset_project: str | None = None,
        dataset_name: str | None = None,
        dataset_tags: Sequence[str] | None = None,
        only_completed: bool = False,
        *,
        auto_create: bool = False,
        writable_copy: bool = False,
        dataset_version: int | str | None = None,
        alias: str | None = None,
    ) -> Dataset:
        """The newest version that matches or, inside a task that declares the name, the declared one.

        `dataset_id` may also be `NAME` or `NAME@VERSION`.
        """
        api = caller()[0]
        reference = dataset_id or dataset_name or ""
        version = dataset_version or (None if dataset_tags else _declared_version(reference))
        exact = f"{reference}@{version}" if version else reference
        try:
            if dataset_id or version or not (dataset_project or dataset_tags):
                record = find(api, exact)
            else:
                record = _newest(api, dataset_project, dataset_name, dataset_tags)
        except NotFound:
            if not auto_create or dataset_id or version:
                raise
            return cls.create(dataset_name, dataset_project, dataset_tags)
        found = cls(record, as_newest=exact in ("", record["name"], f"{record['name']}@latest"))
        return cls.create(parent_datasets=[found]) if writable_copy else found

    @classmethod
    def list_datasets(
        cls,
        dataset_project: str | None = None,
        partial_name: str | None = None,
        tags: Sequence[str] | None = None,
        ids: Sequence[str] | None = None,
        only_completed: bool = True,
    ) -> list[Record]:
        """Every version, newest first. `partial_name` is text or a regular expression."""
        return [
            {**record, "created": record["created_at"]}
            for record in _versions(caller()[0], dataset_project, None, tags)
            if name_matches(record["name"], partial_name or "") and (not ids or record["id"] in ids)
        ]

    @classmethod
    def delete(
        cls,
        dataset_id: str | None = None,
        dataset_project: str | None = None,
        dataset_name: str | None = None,
        force: bool = False,
        dataset_version: int | str | None = None,
        entire_dataset: bool = False,
    ) -> None:
        """One version or, with `entire_dataset` and `force`, all. One that an unfinished task needs is refused."""
        api = caller()[0]
        if dataset_id or (dataset_name and dataset_version):
            api.delete("/datasets/{dataset}", dataset=dataset_id or f"{dataset_name}@{dataset_version}")
            return
        if not dataset_name:
            raise Invalid("give the dataset_id or the dataset_name of what to delete")
        _newest(api, dataset_project, dataset_name, None)
        doomed = list(_versions(api, dataset_project, dataset_name, None))
        if len(doomed) > 1 and not (entire_dataset and force):
            raise Invalid(
                f'the dataset "{dataset_name}" has {len(doomed)} versions',
                "Give dataset_version, or both entire_dataset=True and force=True.",
            )
        for record in reversed(doomed):
            api.delete("/datasets/{dataset}", dataset=record["id"])

    @property
    def id(self) -> str:
        return str(self._record["id"])

    @property
    def name(self) -> str:
        return str(self._record["name"])

    @property
    def project(self) -> str | None:
        return self._record.get("project")

    @property
    def version(self) -> int | None:
        """None until it is finalized."""
        return self._record.get("version")

    @property
    def tags(self) -> list[str]:
        return list(self._record["tags"])

    def is_final(self) -> bool:
        return self._draft is None

    def add_files(
        self,
        path: PathLike,
        wildcard: str | Sequence[str] | None = None,
        local_base_folder: PathLike | None = None,
        dataset_path: str | None = None,
        recursive: bool = True,
        verbose: bool = False,
        max_workers: int | None = None,
    ) -> int:
        """A file, or a folder's files, under `dataset_path`. Returns how many are new or changed."""
        base = Path(local_base_folder).expanduser() if local_base_folder else None
        sources = contents.chosen(Path(path).expanduser(), tag_list(wildcard), base, dataset_path, recursive)
        return sum(self._open().add(sources))

    def remove_files(self, dataset_path: str, recursive: bool = True, verbose: bool = False) -> int:
        """A file, a folder or a wildcard. Returns how many were removed."""
        draft = self._open()
        return draft.remove(contents.matching(draft.files, dataset_path, recursive))

    def sync_folder(
        self, local_path: PathLike, dataset_path: str | None = None, verbose: bool = False
    ) -> tuple[int, int, int]:
        """Make what lies under `dataset_path` equal the folder. Returns how many were removed, added and changed."""
        draft, under = self._open(), contents.inner(dataset_path)
        sources = contents.chosen(Path(local_path).expanduser(), (), None, under, True)
        absent = [path for path in draft.files if contents.lies_in(path, under) and path not in sources]
        return (draft.remove(absent), *draft.add(sources))

    def upload(
        self, show_progress: bool = True, verbose: bool = False, output_url: str | None = None
    ) -> bool:
        """Sends the files that the store lacks."""
        self._output_uri = output_url or self._output_uri
        self._open().upload(caller()[0], self._destination())
        return True

    def finalize(self, verbose: bool = False, raise_on_error: bool = True, auto_upload: bool = True) -> bool:
        """Upload what is left, and register it. If the newest version has the same files, this becomes that one."""
        if self._draft is not None:
            api, task_id, _ = caller()
            self._record = self._draft.register(
                api, {**self._record, "task_id": task_id}, self._destination()
            )
            self._draft = None
        return True

    def list_files(self, dataset_path: str | None = None, recursive: bool = True) -> list[str]:
        """In order. `dataset_path` is a file, a folder or a wildcard."""
        if self._draft is not None:
            return contents.matching(self._draft.files, dataset_path, recursive)
        files = fetching.manifest(caller()[0], self._record)
        return contents.matching((file["path"] for file in files), dataset_path, recursive)

    def get_local_copy(self, *, raise_on_error: bool = True, max_workers: int | None = None) -> str:
        """The folder of a verified copy in the cache. Treat it as read-only. A failure always raises."""
        return str(fetching.cached_copy(self._take(), self._record))

    def get_mutable_local_copy(
        self, target_folder: PathLike, overwrite: bool = False, *, raise_on_error: bool = True
    ) -> str:
        """A copy of your own. With `overwrite`, all that the folder held is deleted first."""
        folder, record = Path(target_folder).expanduser(), self._final()
        try:
            held = list(folder.iterdir()) if folder.exists() else []
            if held and not overwrite:
                raise Invalid(f"{folder} is not empty", "Choose another folder, or pass overwrite=True.")
            api = self._take()
            find(api, self.id)  # A version that is gone must not cost the folder its files.
            for entry in held:
                fetching.remove(entry)
        except OSError as error:
            raise Invalid(f"{folder} cannot be used: {error.strerror}") from None
        fetching.copy_to(api, record, folder)
        return str(folder.absolute())

    def _take(self) -> Api:
        record, (api, task_id, _) = self._final(), caller()
        if task_id:
            try:
                fetching.record_use(api, task_id, record, self._as_newest)
            except CrossdockError as error:
                warnings.warn(f"{title(record)} is not recorded as this task's input: {error}", stacklevel=3)
        return api

    def _open(self) -> Contents:
        if self._draft is None:
            raise Conflict(
                f"{title(self._record)} is final, and never changes",
                "Make the next version with Dataset.create(parent_datasets=[dataset]).",
            )
        return self._draft

    def _final(self) -> Record:
        if self._draft is not None:
            raise Conflict(f'the dataset "{self.name}" is not final yet', "Call its finalize() first.")
        return self._record

    def _destination(self) -> str | None:
        api, task_id, task = caller()
        if self._output_uri or not task_id:
            return self._output_uri
        uri = task.output_uri if task else api.get("/tasks/{task_id}", task_id=task_id)["output_uri"]
        return uri if isinstance(uri, str) else None


def _declared_version(name: str) -> int | None:
    folder = AttemptFolder.of_this_process()
    declared = folder.task().get("datasets", ()) if folder else ()
    return next((each["version"] for each in declared if each["name"] == name), None)


def _versions(
    api: Api, project: str | None, name: str | None, tags: Sequence[str] | None
) -> Iterator[Record]:
    records = api.pages("/datasets", {"project": project, "name": name, "limit": 500})
    return (record for record in records if tags_match(record["tags"], tag_list(tags)))


def _newest(api: Api, project: str | None, name: str | None, tags: Sequence[str] | None) -> Record:
    for record in _versions(api, project, name, tags):
        return record
    asked = {"name": name, "project": project, "tags": tags}
    raise NotFound(
        "no dataset has " + " and ".join(f"the {key} {value!r}" for key, value in asked.items() if value),
        "`crossdock dataset list` shows the team's datasets.",
    )
