"""The client's edits as merge patches. Pure.

The client sends whole sections back to change one value. Only what differs goes on, so a running task is not refused
an edit that changes nothing, and what the client cannot see, such as a parameter's choices, is kept.
"""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import JsonValue

from crossdock_clearml_bridge import task_views
from crossdock_clearml_bridge.calls import Body
from crossdock_clearml_bridge.envelope import Json
from crossdock_clearml_bridge.task_views import PROPERTIES_KEY, PROPERTIES_SECTION, PUBLISHED
from crossdock_proto.tasks import Task, TaskStatus

_REUSABLE = "development"
"""With this system tag, the script's next run would erase the task and take its place. So it is never kept."""


class Item(Body):
    """A parameter, or a piece of configuration."""

    section: str | None = None
    name: str | None = None
    value: str | None = None
    type: str | None = None
    description: str | None = None

    def ours(self) -> Json:
        return {"value": self.value or "", "type": self.type or "", "description": self.description or ""}


Sections = dict[str, dict[str, Item]]


class Link(Body):
    name: str | None = None
    model: str


Links = dict[Literal["input", "output"], list[Link] | None]


class Execution(Body):
    artifacts: list[Json] | None = None
    model_labels: dict[str, int] | None = None
    model_desc: Json | None = None


class Container(Body):
    image: str | None = None
    arguments: str | None = None
    setup_shell_script: str | None = None


class Stated(Body):
    name: str | None = None
    type: str | None = None
    comment: str | None = None
    parent: str | None = None
    project: str | None = None
    tags: list[str] | None = None
    system_tags: list[str] | None = None
    output_dest: str | None = None
    script: Json | None = None
    execution: Execution | None = None
    container: Container | None = None
    hyperparams: Sections | None = None
    configuration: dict[str, Item] | None = None
    runtime: dict[str, JsonValue] | None = None
    models: Links | None = None


def system_tags(given: list[str]) -> list[str]:
    return [tag for tag in given if tag not in (_REUSABLE, PUBLISHED)]


def patch(task: Task, stated: Stated) -> Json:
    """Of all but the project, destination, script, artifacts and models, which take calls to translate."""
    wanted = stated.model_dump(include={"name", "type", "comment", "tags"}, exclude_none=True)
    if "parent" in stated.model_fields_set:
        wanted["parent"] = stated.parent or None
    if stated.system_tags is not None:
        wanted["system_tags"] = system_tags(stated.system_tags) + [PUBLISHED] * (
            PUBLISHED in task.system_tags
        )
    if given := stated.container:
        wanted["container"] = {name: text or "" for name, text in given} | {"image": given.image or None}
    if stated.execution and stated.execution.model_labels is not None:
        wanted["model_labels"] = stated.execution.model_labels
    if stated.execution and stated.execution.model_desc is not None:
        wanted["model_design"] = stated.execution.model_desc.get("design", "")
    if stated.configuration is not None:
        wanted["configuration"] = {name: item.ours() for name, item in stated.configuration.items()}
    # The client never means to remove a key, but its copy may lack one that another process has added.
    wanted["runtime"] = task.runtime | (stated.runtime or {})
    if stated.hyperparams is not None:
        sections = dict(stated.hyperparams)
        properties = {name: item.ours() for name, item in sections.pop(PROPERTIES_SECTION, {}).items()}
        wanted["runtime"][PROPERTIES_KEY] = properties or None
        wanted["parameters"] = _parameters(task, sections)
    return difference(task.model_dump(include=set(wanted)), wanted)


def difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> Json:
    """The merge patch that makes `new` of `old`."""
    result: Json = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        before = old.get(key)
        if isinstance(before, dict) and isinstance(value, dict):
            result |= {key: inner} if (inner := difference(before, value)) else {}
        elif before != value:
            result[key] = value
    return result


def _parameters(task: Task, sections: Sections) -> Json:
    def ours(section: str, name: str, item: Item) -> Json:
        known, given = task.parameters.get(section, {}).get(name), item.ours()
        shown = task_views.parameter(known) if known else {}
        changes = {key: value for key, value in given.items() if shown.get(key) != value}
        if changes.get("value") == "" and given["type"] != "str":
            changes["value"] = None  # The client writes None so.
        # A script that uses Crossdock's own SDK takes only the values that are marked so.
        edited = {"edited": True} if "value" in changes and task.status == TaskStatus.DRAFT else {}
        return (known.model_dump() if known else {}) | changes | edited

    return {
        section: {name: ours(section, name, item) for name, item in named.items()}
        for section, named in sections.items()
    }
