"""Applies an edit to a task. Pure. A pipeline's or a sweep's edits are checked by it before anything runs."""

from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from pydantic import JsonValue, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from crossdock._parameters import values
from crossdock_chassis.problems import Invalid, TooLarge, describe_errors, suggestion
from crossdock_proto.code import Parameter, Parameters
from crossdock_proto.tasks import TaskEdit, TaskSpec

Spec = TypeVar("Spec", bound=TaskSpec)

_DEFAULT_SECTION = "General"
_MAX_DEPTH = 32
_LARGEST = 32 * 2**20
"""Bytes of JSON. Each request is bounded, but edits add up."""


def spec_of(task: TaskSpec) -> TaskSpec:
    return TaskSpec.model_construct(**{field: getattr(task, field) for field in TaskSpec.model_fields})


def edited(task: Spec, edit: TaskEdit, also: Collection[str] = ()) -> Spec:
    """`also` names the fields beyond the stated ones that may change."""
    editable = {*TaskSpec.model_fields, *also}
    for field in edit.patch.keys() - editable:
        raise Invalid(f'a task has no field "{field}" to edit{suggestion(field, editable)}')
    try:
        result = task.model_validate(_merge(task.model_dump(), _merge_outdated(edit.patch)))
        for name, value in edit.parameters.items():
            _set_parameter(result.parameters, name, value)
        result = task.model_validate(result.model_dump()) if edit.parameters else result
    except ValidationError as error:
        raise Invalid(describe_errors(error.errors())) from None
    try:
        size = len(to_json(result))
    except PydanticSerializationError:
        raise Invalid("the edit holds text that is not Unicode, such as half of a surrogate pair") from None
    if size > _LARGEST:
        raise TooLarge(
            f"the task would be larger than {_LARGEST // 2**20} MiB", "Keep long text in an artifact's file."
        )
    return result


def locate(parameters: Parameters, full_name: str) -> tuple[str, str]:
    """The section and name that `Section/name`, or a bare name, stands for."""
    section, slash, name = full_name.partition("/")
    if slash:
        return section, name
    holders = [each for each, names in parameters.items() if full_name in names]
    return holders[0] if len(holders) == 1 else _DEFAULT_SECTION, full_name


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
    section, name = locate(parameters, full_name)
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
