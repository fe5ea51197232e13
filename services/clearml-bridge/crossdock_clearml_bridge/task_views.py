"""A task as the client sees it. Pure."""

import hashlib
from typing import Any

from crossdock_clearml_bridge.envelope import Json
from crossdock_clearml_bridge.holds import Held
from crossdock_proto.attempts import Cause, Outcome
from crossdock_proto.base import now
from crossdock_proto.code import Parameter
from crossdock_proto.events import TaskState
from crossdock_proto.metrics import Metrics
from crossdock_proto.rows import TaskRow
from crossdock_proto.tasks import MetricsSummary, SeriesSummary, Task, TaskStatus

PUBLISHED = "published"
"""The system tag that stands for that status."""
SINGLE_VALUES = "Summary"
"""The title of the series that the client keeps single values in."""
PROPERTIES_SECTION, PROPERTIES_KEY = "properties", "user_properties"
"""The client's notes on a task, among its parameters. They lie in `runtime`, so that they can change at any time."""

STATUSES = {
    TaskStatus.DRAFT: "created",
    TaskStatus.QUEUED: "queued",
    TaskStatus.PENDING: "queued",
    TaskStatus.RUNNING: "in_progress",
    TaskStatus.COMPLETED: "completed",
    TaskStatus.FAILED: "failed",
    TaskStatus.ABORTED: "stopped",
}
OF_STATE = frozenset({"id", "name", "type", "user", "parent", "tags", "system_tags", "status", "last_update"})
OF_ROW = OF_STATE | {"created", "started", "completed", "status_changed", "last_change", "active_duration"}
MESSAGES = frozenset({"status_message", "status_reason"})
FIELDS = (
    OF_ROW
    | MESSAGES
    | {"project", "company", "comment", "last_iteration", "last_metrics", "last_worker", "runtime"}
    | {"hyperparams", "configuration", "container", "output", "execution", "script", "models"}
)


def status(task: Task | TaskRow | TaskState, held: Held | None) -> str:
    ours = task.status
    if held and ours == TaskStatus.RUNNING:
        ours = TaskStatus.COMPLETED if held.outcome == Outcome.COMPLETED else TaskStatus.ABORTED
    if ours.ended and PUBLISHED in task.system_tags:
        return "published"
    # A dataset stays open for days, with no process that could be heard from.
    if _is_lost(task) and "dataset" in task.system_tags:
        return "in_progress"
    return STATUSES[ours]


def of_state(task: Task | TaskRow | TaskState, held: Held | None) -> Json:
    view = {
        "id": task.id,
        "name": task.name,
        "type": task.type,
        "user": task.user,
        "parent": task.parent,
        "tags": task.tags,
        "system_tags": [tag for tag in task.system_tags if tag != PUBLISHED],
        "status": status(task, held),
        "last_update": task.updated_at,
    }
    if isinstance(task, TaskRow):
        return view
    message = task.failure.message if task.failure else task.reason or ""
    if _is_lost(task):
        # A script ends itself on any status that it does not expect, unless the message has the word "worker".
        message = f"its worker was lost: {message}"
    return view | dict.fromkeys(MESSAGES, message)


def of_row(task: Task | TaskRow, held: Held | None) -> Json:
    ended = task.ended_at or (held.at if held and task.status == TaskStatus.RUNNING else None)
    return of_state(task, held) | {
        "created": task.created_at,
        "started": task.started_at,
        "completed": ended,
        "status_changed": ended or task.started_at or task.enqueued_at or task.created_at,
        "last_change": task.updated_at,
        "active_duration": int(((ended or now()) - task.started_at).total_seconds())
        if task.started_at
        else 0,
    }


def whole(task: Task, held: Held | None, *, script: Json, artifacts: list[Json], models: Json) -> Json:
    """The client hangs or raises if `output`, `execution`, `models` or `last_metrics` is missing."""
    return of_row(task, held) | {
        "project": task.project_id,
        "company": task.team,
        "comment": task.comment,
        "last_iteration": max(task.metrics.last_iteration or 0, 0),
        "last_metrics": _last_metrics(task.metrics),
        "last_worker": task.attempts[-1].node if task.attempts else None,
        "runtime": {key: value for key, value in task.runtime.items() if key != PROPERTIES_KEY},
        "hyperparams": hyperparams(task),
        "configuration": configuration(task),
        "container": task.container.model_dump(exclude_defaults=True),
        "output": {"destination": task.output_uri or ""},
        "execution": {
            "queue": task.queue,
            "parameters": {},
            "model_desc": {"design": task.model_design} if task.model_design else {},
            "model_labels": task.model_labels,
            "artifacts": artifacts,
        },
        "script": script,
        "models": models,
    }


def hyperparams(task: Task) -> dict[str, dict[str, Json]]:
    sections: dict[str, Any] = {
        section: {name: parameter(each) for name, each in named.items()}
        for section, named in task.parameters.items()
    }
    if isinstance(properties := task.runtime.get(PROPERTIES_KEY), dict):
        sections[PROPERTIES_SECTION] = {
            name: each for name, each in properties.items() if isinstance(each, dict)
        }
    return {
        section: {name: each | {"section": section, "name": name} for name, each in named.items()}
        for section, named in sections.items()
        if named
    }


def parameter(ours: Parameter) -> Json:
    return {"value": ours.value or "", "type": ours.type, "description": ours.description}


def configuration(task: Task) -> dict[str, Json]:
    return {name: {"name": name, **dict(each)} for name, each in task.configuration.items()}


def summary(metrics: Metrics) -> MetricsSummary:
    series: dict[str, dict[str, SeriesSummary]] = {}
    for each in metrics.series:
        series.setdefault(each.title, {})[each.series] = each
    last = max((each.step for each in metrics.series), default=None)
    return MetricsSummary(series=series, values=metrics.values, last_iteration=last)


def _last_metrics(metrics: MetricsSummary) -> Json:
    figures = [(SINGLE_VALUES, name, value, value, value) for name, value in metrics.values.items()]
    for title, named in metrics.series.items():
        figures += [(title, series, each.last, each.min, each.max) for series, each in named.items()]
    result: dict[str, Json] = {}
    for title, series, *values in figures:
        numbers = dict(zip(("value", "min_value", "max_value"), map(float, values), strict=True))
        result.setdefault(_md5(title), {})[_md5(series)] = {"metric": title, "variant": series, **numbers}
    return result


def _md5(name: str) -> str:
    return hashlib.md5(name.encode(), usedforsecurity=False).hexdigest()


def _is_lost(task: Task | TaskRow | TaskState) -> bool:
    cause = task.failure_cause if isinstance(task, TaskRow) else task.failure and task.failure.cause
    return task.status == TaskStatus.FAILED and cause == Cause.LOST
