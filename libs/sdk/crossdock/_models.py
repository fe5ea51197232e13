"""Models: `OutputModel` registers one, and `InputModel` finds and fetches one."""

from __future__ import annotations

import json
import os
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from crossdock._api import Api, Record, default_api, new_id
from crossdock._files import cache, folders
from crossdock._files.transfer import check_output_uri, upload_files
from crossdock._matching import is_plain, name_matches, tags_match
from crossdock.errors import Conflict, CrossdockError, Invalid, NotFound

if TYPE_CHECKING:
    from crossdock._task import Task

PathLike = Union[str, "os.PathLike[str]"]

_MOST_FILES = 10_000


class Model:
    """What both kinds have. The record is read once; `reload` reads it again."""

    def __init__(self, api: Api, record: Record) -> None:
        self._own_api = api
        self._record = record

    def __repr__(self) -> str:
        return f"{type(self).__name__}(id={self.id!r}, name={self._record.get('name')!r})"

    @property
    def id(self) -> str:
        return str(self._record["id"])

    @property
    def url(self) -> str:
        return f"{self._api.credentials.url}/api/v1/models/{self.id}"

    @property
    def name(self) -> Any:
        return self._field("name")

    @property
    def version(self) -> Any:
        return self._field("version")

    @property
    def project(self) -> Any:
        return self._field("project")

    @property
    def framework(self) -> Any:
        return self._field("framework")

    @property
    def task(self) -> Any:
        """The id of the task that made it, or None."""
        return self._field("task_id")

    original_task = task

    @property
    def published(self) -> bool:
        return bool(self._field("published"))

    @property
    def tags(self) -> list[str]:
        return list(self._field("tags") or ())

    @tags.setter
    def tags(self, tags: Sequence[str]) -> None:
        self._edit(tags=_tag_list(tags))

    @property
    def system_tags(self) -> list[str]:
        return list(self._field("system_tags") or ())

    @property
    def comment(self) -> str:
        return self._field("comment") or ""

    @comment.setter
    def comment(self, comment: str) -> None:
        self._edit(comment=comment)

    @property
    def labels(self) -> dict[str, int]:
        return dict(self._field("labels") or {})

    @property
    def config_text(self) -> str:
        return self._field("design") or ""

    def get_all_metadata(self) -> dict[str, dict[str, str]]:
        return {key: {"key": key, **item} for key, item in (self._field("metadata") or {}).items()}

    def get_metadata(self, key: str) -> str | None:
        return self.get_all_metadata().get(key, {}).get("value")

    def set_metadata(self, key: str, value: object, v_type: str | None = None) -> bool:
        item = {"value": str(value), "type": v_type or ""}
        self._edit(metadata={**(self._field("metadata") or {}), key: item})
        return True

    def publish(self) -> None:
        self._edit(published=True)

    def reload(self) -> None:
        self._record = self._api.get("/models/{model_id}", model_id=self.id)

    def get_local_copy(
        self, extract_archive: bool = True, raise_on_error: bool = True, force_download: bool = False
    ) -> str:
        """The path of a verified copy in the cache: a folder for a package, else the one file.

        Treat it as read-only. A failure always raises, and a package is never an archive.
        """
        if "files" not in self._record:
            self.reload()
        api, record = self._api, self._record
        folder = cache.local_copy(
            folders.checked(record["digest"]),
            record["size"],
            lambda into: folders.download_folder(api, record["files"], into),
            recheck=force_download,
        )
        return str(folder / record["files"][0]["path"] if record["layout"] == "file" else folder)

    def get_weights(self, raise_on_error: bool = True, force_download: bool = False) -> str:
        return self.get_local_copy(force_download=force_download)

    @classmethod
    def query_models(
        cls,
        project_name: str | None = None,
        model_name: str | None = None,
        tags: Sequence[str] | None = None,
        only_published: bool = False,
        include_archived: bool = False,
        max_results: int | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> list[InputModel]:
        """Newest first. `model_name` is text or a regular expression that is found in the name.

        A model matches if it has any of `tags`, or all those after `__$all`, and none that is marked `-`.
        """
        api, plain = _caller()[0], is_plain(model_name or "")
        query = {"project": project_name, "search": model_name if plain else None, "limit": 500}
        records = api.pages("/models", {**query, "published": "true" if only_published else None})
        models = (
            InputModel._of(api, record)
            for record in records
            if (plain or name_matches(record["name"], model_name or ""))
            and tags_match(record["tags"], _tag_list(tags))
            and (include_archived or "archived" not in record["system_tags"])
        )
        wanted = (metadata or {}).items()
        found = (model for model in models if all(model.get_metadata(key) == value for key, value in wanted))
        return list(islice(found, max_results))

    @property
    def _api(self) -> Api:
        return self._own_api

    def _field(self, name: str) -> Any:
        if name not in self._record:  # A list leaves the large fields out.
            self.reload()
        return self._record[name]

    def _edit(self, **changes: Any) -> None:
        self._record = self._api.patch("/models/{model_id}", changes, model_id=self.id)


class InputModel(Model):
    def __init__(
        self,
        model_id: str | None = None,
        name: str | None = None,
        project: str | None = None,
        tags: Sequence[str] | None = None,
        only_published: bool = False,
    ) -> None:
        """The model with this id or prefix; else the newest with this name, project and tags."""
        api = _caller()[0]
        if model_id or not (name or project or tags):
            super().__init__(api, api.get("/models/{model_id}", model_id=model_id or ""))
            return
        query = {"name": name, "project": project, "published": "true" if only_published else None}
        for record in api.pages("/models", query):
            if tags_match(record["tags"], _tag_list(tags)):
                super().__init__(api, record)
                return
        asked = {"name": name, "project": project, "tags": tags}
        raise NotFound(
            "no model has " + " and ".join(f"the {key} {value!r}" for key, value in asked.items() if value),
            "`crossdock model list` shows the team's models.",
        )

    def get_local_copy(
        self, extract_archive: bool = True, raise_on_error: bool = True, force_download: bool = False
    ) -> str:
        path = super().get_local_copy(force_download=force_download)
        api, task_id, _ = _caller()
        if task_id:
            try:
                self._link(api, task_id, self.name)
            except CrossdockError as error:
                warnings.warn(f"the model is not recorded as this task's input: {error}", stacklevel=2)
        return path

    def connect(self, task: Task, name: str | None = None) -> None:
        """Record the model as the task's input. Fetching it inside a task does so too."""
        self._link(task._api, task.id, name or self.name)

    @classmethod
    def _of(cls, api: Api, record: Record) -> InputModel:
        model = cls.__new__(cls)
        Model.__init__(model, api, record)
        return model

    def _link(self, api: Api, task_id: str, name: str) -> None:
        links = api.get("/tasks/{task_id}", task_id=task_id)["models"]["input"]
        if all(link["id"] != self.id for link in links):
            patch = {"models": {"input": [*links, {"name": name, "id": self.id}]}}
            api.patch("/tasks/{task_id}", {"patch": patch}, task_id=task_id)


class OutputModel(Model):
    """Has its id at once, and enters the registry when its weights are stored.

    A model never changes, so storing other weights afterwards registers the next version, under a new id.
    """

    def __init__(
        self,
        task: Task | None = None,
        name: str | None = None,
        framework: str | None = None,
        tags: Sequence[str] | None = None,
        comment: str | None = None,
        base_model_id: str | None = None,
        config_text: str | None = None,
        config_dict: Mapping[str, Any] | None = None,
        label_enumeration: Mapping[str, int] | None = None,
        project: str | None = None,
    ) -> None:
        api, task_id, self._task = _caller(task)
        self._output_uri: str | None = None
        record = {
            "id": new_id(),
            "name": name or None,
            "project": project,
            "task_id": task_id,
            "parent": base_model_id and api.get("/models/{model_id}", model_id=base_model_id)["id"],
            "framework": framework,
            "tags": _tag_list(tags),
            "comment": comment,
            "design": json.dumps(config_dict, indent=2, default=str) if config_dict else config_text,
            "labels": dict(label_enumeration or {}),
            "metadata": {},
        }
        self._stated = [field for field in record if field != "id"]
        super().__init__(api, record)

    def set_upload_destination(self, uri: str) -> None:
        check_output_uri(self._api, uri)
        self._output_uri = uri

    def update_weights(
        self,
        weights_filename: PathLike,
        upload_uri: str | None = None,
        target_filename: str | None = None,
        auto_delete_file: bool = True,
        iteration: int | None = None,
        async_enable: bool = False,
    ) -> str:
        """Store one file as the model. Returns its URL once it is registered, whatever `async_enable` says."""
        path = Path(weights_filename).expanduser()
        if path.is_dir():
            return self.update_weights_package(None, path, upload_uri, None, auto_delete_file, iteration)
        self._register({folders.checked(target_filename or path.name): path}, "file", upload_uri, iteration)
        if auto_delete_file:
            _delete([path])
        return self.url

    def update_weights_package(
        self,
        weights_filenames: Sequence[PathLike] | None = None,
        weights_path: PathLike | None = None,
        upload_uri: str | None = None,
        target_filename: str | None = None,
        auto_delete_file: bool = True,
        iteration: int | None = None,
        async_enable: bool = False,
    ) -> str:
        """Store a folder, or a list of files side by side, as the model. No archive is made."""
        if weights_path is not None and weights_filenames is None:
            root = Path(weights_path).expanduser()
            files = {root.name: root} if root.is_file() else folders.files_in(root, _MOST_FILES)
            # What lies behind a link to a folder is not this folder's to delete.
            own = [path for name, path in files.items() if path == root or _directly_in(root, name)]
        elif weights_path is None and weights_filenames and not isinstance(weights_filenames, (str, Path)):
            own = [Path(name).expanduser() for name in weights_filenames]
            files = {folders.checked(path.name): path for path in own}
            if len(files) < len(set(own)):
                raise Invalid(
                    "two of weights_filenames have the same name", "Give their folder as weights_path."
                )
        else:
            raise Invalid("give either weights_path, a folder, or weights_filenames, a list of files")
        if not files:
            raise Invalid(f"{weights_path} holds no file", "Save the model there first.")
        self._register(files, "folder", upload_uri, iteration)
        if auto_delete_file:
            _delete(own)
        return self.url

    @property
    def _api(self) -> Api:
        return self._task._api if self._task else self._own_api

    @property
    def _registered(self) -> bool:
        return "version" in self._record

    def _field(self, name: str) -> Any:
        return self._record.get(name)

    def _edit(self, **changes: Any) -> None:
        if self._registered:
            super()._edit(**changes)
        else:
            self._record.update(changes)

    def _register(self, paths: dict[str, Path], layout: str, uri: str | None, iteration: int | None) -> None:
        api, began = self._api, time.monotonic()
        new = {field: self._record[field] for field in self._stated if self._record[field] is not None}
        task = api.get("/tasks/{task_id}", task_id=self.task) if self.task else {}
        uri = uri or self._output_uri or (self._task.output_uri if self._task else task.get("output_uri"))
        uri = uri if isinstance(uri, str) else None
        new.setdefault("name", task.get("name") or "model")
        stored = upload_files(api, list(paths.values()), uri)
        files = sorted(({"path": path, **file} for path, file in zip(paths, stored)), key=lambda f: f["path"])
        if self._registered and (files, uri) == (self._record["files"], self._record["output_uri"]):
            return
        new.update(files=files, layout=layout, output_uri=uri, upload_seconds=time.monotonic() - began)
        new.update(id=new_id() if self._registered else self.id, iteration=iteration and int(iteration))
        new.update(published=self.published and not self._registered)
        try:
            self._record = api.post("/models", new)
        except Conflict:  # An earlier call may have registered other weights, and lost the answer.
            self._record = api.post("/models", {**new, "id": new_id()})


class ModelList(list[InputModel]):
    """Also takes a model's name as an index, for the last of that name."""

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            return {model.name: model for model in self}[index]
        return super().__getitem__(index)

    def keys(self) -> list[str]:
        return [model.name for model in self]


def task_models(api: Api, task_id: str) -> dict[str, ModelList]:
    """Oldest first. Outputs are asked of the registry, since the task's own list may lag behind it."""
    task = api.get("/tasks/{task_id}", task_id=task_id)
    inputs = ModelList()
    for link in task["models"]["input"]:
        with suppress(NotFound):
            inputs.append(InputModel._of(api, api.get("/models/{model_id}", model_id=link["id"])))
    made = list(api.pages("/models", {"task": task["id"], "limit": 500}))
    return {"input": inputs, "output": ModelList(InputModel._of(api, record) for record in reversed(made))}


def _caller(task: Task | None = None) -> tuple[Api, str | None, Task | None]:
    """A script on a node belongs to its task whether or not it has called `Task.init`."""
    from crossdock._task import Task

    task = task or Task.current_task()
    if task:
        return task._api, task.id, task
    return default_api(), os.environ.get("CROSSDOCK_TASK_ID") or None, None


def _tag_list(tags: Sequence[str] | None) -> list[str]:
    return [tags] if isinstance(tags, str) else list(tags or ())


def _directly_in(root: Path, name: str) -> bool:
    return (root / name).parent.resolve() == (root.resolve() / name).parent


def _delete(paths: Iterable[Path]) -> None:
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            warnings.warn(f"{path} is stored, but cannot be deleted: {error.strerror}", stacklevel=3)
