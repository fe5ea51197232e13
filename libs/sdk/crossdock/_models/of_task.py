"""The models that a task took and made."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from crossdock._api import Api
from crossdock._models.input import InputModel
from crossdock.errors import NotFound


class ModelList(list[InputModel]):
    """Also takes a model's name as an index, for the last of that name."""

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            return {model.name: model for model in self}[index]
        return super().__getitem__(index)

    def keys(self) -> list[str]:
        return [model.name for model in self]


def task_models(api: Api, task_id: str) -> dict[str, ModelList]:
    """Oldest first, less those deleted. Outputs are asked of the registry, since the task's own list may lag."""
    task = api.get("/tasks/{task_id}", task_id=task_id)
    inputs = ModelList()
    for link in task["models"]["input"]:
        with suppress(NotFound):
            inputs.append(InputModel._of(api, api.get("/models/{model_id}", model_id=link["id"])))
    made = list(api.pages("/models", {"task": task["id"], "limit": 500}))
    return {"input": inputs, "output": ModelList(InputModel._of(api, record) for record in reversed(made))}
