"""Finding, fetching and importing a model."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from crossdock._api import Api, Record
from crossdock._matching import tags_match
from crossdock._models.arguments import PathLike, caller, design, tag_list
from crossdock._models.model import Model
from crossdock.errors import CrossdockError, NotFound

if TYPE_CHECKING:
    from crossdock._task import Task


class InputModel(Model):
    def __init__(
        self,
        model_id: str | None = None,
        name: str | None = None,
        project: str | None = None,
        tags: Sequence[str] | None = None,
        only_published: bool = False,
    ) -> None:
        """The model with this id, prefix or `NAME@ALIAS`; else the newest with this name, project and tags."""
        if model_id or not (name or project or tags):
            super().__init__(model_id or "")
            return
        api = caller()[0]
        query = {"name": name, "project": project, "published": "true" if only_published else None}
        for record in api.pages("/models", query):
            if tags_match(record["tags"], tag_list(tags)):
                self._own_api, self._record = api, record
                return
        asked = {"name": name, "project": project, "tags": tags}
        raise NotFound(
            "no model has " + " and ".join(f"the {key} {value!r}" for key, value in asked.items() if value),
            "`crossdock model list` shows the team's models.",
        )

    @classmethod
    def import_model(
        cls,
        weights_url: PathLike,
        config_text: str | None = None,
        config_dict: Mapping[str, Any] | None = None,
        label_enumeration: Mapping[str, int] | None = None,
        name: str | None = None,
        project: str | None = None,
        tags: Sequence[str] | None = None,
        comment: str | None = None,
        is_package: bool = False,
        create_as_published: bool = False,
        framework: str | None = None,
        *,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        base_model_id: str | None = None,
        output_uri: str | None = None,
    ) -> InputModel:
        """Copy `hf://ORG/NAME[@REVISION]`, a folder or a file into the registry, unless it is there already.

        `include` and `exclude` are patterns such as `*.gguf`. With no `include`, weights come in one format.
        """
        from crossdock._models.importing import import_model

        api = caller()[0]
        fields = {
            "name": name,
            "project": project,
            "tags": tag_list(tags),
            "comment": comment,
            "design": design(config_text, config_dict),
            "labels": dict(label_enumeration or {}),
            "published": create_as_published,
            "framework": framework,
            "parent": base_model_id,
            "output_uri": output_uri,
        }
        return cls._of(
            api, import_model(api, weights_url, fields, tag_list(include), tag_list(exclude)).record
        )

    def get_local_copy(
        self, extract_archive: bool = True, raise_on_error: bool = True, force_download: bool = False
    ) -> str:
        path = super().get_local_copy(force_download=force_download)
        self._record_use()
        return path

    def connect(self, task: Task, name: str | None = None) -> None:
        """Record the model as the task's input. Fetching it inside a task does so too."""
        self._link(task._api, task.id, name or self.name)

    @classmethod
    def _of(cls, api: Api, record: Record) -> InputModel:
        model = cls.__new__(cls)
        model._own_api, model._record = api, record
        return model

    def _record_use(self) -> None:
        api, task_id, _ = caller()
        if task_id:
            try:
                self._link(api, task_id, self.name)
            except CrossdockError as error:
                warnings.warn(f"the model is not recorded as this task's input: {error}", stacklevel=3)

    def _link(self, api: Api, task_id: str, name: str) -> None:
        links = api.get("/tasks/{task_id}", task_id=task_id)["models"]["input"]
        if all(link["id"] != self.id for link in links):
            patch = {"models": {"input": [*links, {"name": name, "id": self.id}]}}
            api.patch("/tasks/{task_id}", {"patch": patch}, task_id=task_id)
