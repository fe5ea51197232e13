"""Applies a user's edits, and a runner's findings, to a task's record. Pure."""

from collections.abc import Mapping
from typing import Any

from pydantic import JsonValue, ValidationError

from crossdock._parameters import values
from crossdock_chassis.problems import Invalid, describe_errors, suggestion
from crossdock_proto.attempts import Progress
from crossdock_proto.code import Parameter, Parameters
from crossdock_proto.tasks import Task, TaskEdit, TaskSpec

RESULTS = ("runtime", "artifacts", "models")
ALWAYS_EDITABLE = {
    "name",
    "project",
    "type",
    "comment",
    "tags",
    "system_tags",
    "parent",
    "output_uri",
    *RESULTS,
}
"""None of these decides what a placed attempt runs."""

_DEFAULT_SECTION = "General"
_MAX_DEPTH = 32


def spec_of(task: TaskSpec) -> TaskSpec:
    return TaskSpec.model_construct(**{field: getattr(task, field) for field in TaskSpec.model_fields})


def changes_what_runs(edit: TaskEdit) -> bool:
    return bool(edit.parameters or edit.patch.keys() - ALWAYS_EDITABLE)


def edited(task: Task, edit: TaskEdit) -> Task:
    editable = {*TaskSpec.model_fields, *RESULTS}
    for field in edit.patch.keys() - editable:
        raise Invalid(f'a task has no field "{field}" to edit{suggestion(field, editable)}')
    try:
        result = Task.model_validate(_merge(task.model_dump(), _merge_outdated(edit.patch)))
        for name, value in edit.parameters.items():
            _set_parameter(result.parameters, name, value)
        return Task.model_validate(result.model_dump()) if edit.parameters else result
    except ValidationError as error:
        raise Invalid(describe_errors(error.errors())) from None


def checked(spec: TaskSpec) -> TaskSpec:
    """Parts that are each within their limits can add up to more, and a stored task must always load."""
    try:
        return TaskSpec.model_validate(spec.model_dump())
    except ValidationError as error:
        raise Invalid(describe_errors(error.errors())) from None


def with_progress(spec: TaskSpec, progress: Progress) -> TaskSpec:
    result = spec.model_copy(deep=True)
    if progress.code:
        result.code = result.code.model_copy(
            update={field: getattr(progress.code, field) for field in progress.code.model_fields_set}
        )
    if progress.resolved:
        result.packages.resolved = progress.resolved
    for section, read in progress.parameters.items():
        known = result.parameters.setdefault(section, {})
        for name, parameter in read.items():
            known[name] = parameter.model_copy(update={"edited": name in known and known[name].edited})
    return result


def unread_edits(stated: Parameters, read: Parameters) -> list[str]:
    names_read = [f"{section}/{name}" for section, names in read.items() for name in names]
    return [
        f"{section}/{name} was set, but the script never read it{suggestion(f'{section}/{name}', names_read)}"
        for section, parameters in stated.items()
        for name, parameter in parameters.items()
        if parameter.edited and name not in read.get(section, {})
    ][:100]


def _merge(target: Any, patch: Any, depth: int = 0) -> Any:
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    if depth > _MAX_DEPTH:
        raise Invalid(f"the patch nests more than {_MAX_DEPTH} levels deep")
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = _merge(result.get(key), value, depth + 1)
    return result


def _merge_outdated(patch: Mapping[str, Any]) -> dict[str, Any]:
    """The patch, also clearing what an earlier run derived from the fields that it changes."""
    result = dict(patch)
    code, packages = patch.get("code"), patch.get("packages", {})
    if isinstance(code, dict) and code.keys() & {"repository", "branch", "tag", "commit"}:
        result["code"] = {"snapshot": None, "commit": None, "diff": None} | code
    if isinstance(packages, dict) and patch.keys() & {"code", "packages", "container"}:
        result["packages"] = {"resolved": None} | packages
    return result


def _set_parameter(parameters: Parameters, full_name: str, value: JsonValue) -> None:
    section, slash, name = full_name.partition("/")
    if not slash:
        holders = [each for each, names in parameters.items() if full_name in names]
        section, name = holders[0] if len(holders) == 1 else _DEFAULT_SECTION, full_name
    # Text given for a parameter that no run has recorded gets its type from the script, on the node.
    unrecorded = Parameter(type="" if isinstance(value, str) else values.kind_of(value))
    known = parameters.setdefault(section, {}).get(name, unrecorded)
    try:
        typed = values.from_text(values.to_text(value), known.type, known.optional)
    except ValueError as error:
        raise Invalid(f"{section}/{name}: {error}", f"The script declares it as {known.type}.") from None
    if known.choices and typed is not None:
        for item in typed if isinstance(typed, list) else [typed]:
            if values.to_text(item) not in known.choices:
                raise Invalid(f'{section}/{name}: "{item}" is not one of {", ".join(known.choices[:30])}')
    parameters[section][name] = known.model_copy(update={"value": values.to_text(typed), "edited": True})
