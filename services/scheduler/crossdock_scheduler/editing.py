"""Applies a user's edits, and a runner's findings, to a task's record. Pure."""

from pydantic import ValidationError

from crossdock_chassis import task_edits
from crossdock_chassis.problems import Invalid, describe_errors, suggestion
from crossdock_proto.attempts import Progress
from crossdock_proto.code import Parameters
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
_FOUND_BY_RUNNING = {"parameters", "configuration", "model_labels", "model_design"}


def changes_what_runs(edit: TaskEdit) -> bool:
    return bool(edit.parameters or edit.patch.keys() - ALWAYS_EDITABLE)


def only_records(edit: TaskEdit) -> bool:
    """Whether it is all what a script can learn as it runs, so that its own attempt may make it."""
    return not (edit.parameters or edit.patch.keys() - ALWAYS_EDITABLE - _FOUND_BY_RUNNING)


def edited(task: Task, edit: TaskEdit) -> Task:
    return task_edits.edited(task, edit, also=RESULTS)


def checked(spec: TaskSpec) -> TaskSpec:
    """Parts that are each within their limits can add up to more, and a stored task must always load."""
    try:
        return TaskSpec.model_validate(spec.model_dump(include=set(TaskSpec.model_fields)))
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
