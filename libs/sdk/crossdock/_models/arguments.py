"""What the calls on models take, and whom they act for."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Union

from crossdock._api import Api, default_api

if TYPE_CHECKING:
    from crossdock._task import Task

PathLike = Union[str, "os.PathLike[str]"]

MOST_FILES = 10_000


def caller(task: Task | None = None) -> tuple[Api, str | None, Task | None]:
    """A script on a node belongs to its task whether or not it has called `Task.init`."""
    from crossdock._task import Task

    task = task or Task.current_task()
    if task:
        return task._api, task.id, task
    return default_api(), os.environ.get("CROSSDOCK_TASK_ID") or None, None


def tag_list(tags: Sequence[str] | None) -> list[str]:
    return [tags] if isinstance(tags, str) else list(tags or ())


def design(config_text: str | None, config_dict: Mapping[str, Any] | None) -> str | None:
    return json.dumps(config_dict, indent=2, default=str) if config_dict else config_text
