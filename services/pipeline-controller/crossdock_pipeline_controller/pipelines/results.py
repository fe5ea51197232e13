"""Fetches what a step refers to, from the services that own it."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePosixPath

from pydantic import JsonValue

from crossdock._parameters import values
from crossdock_chassis import task_edits
from crossdock_chassis.problems import Invalid, Refusal, Unavailable, suggestion
from crossdock_pipeline_controller import figures
from crossdock_pipeline_controller.owner import Owner
from crossdock_pipeline_controller.pipelines import references
from crossdock_pipeline_controller.pipelines.records import StoredStep
from crossdock_pipeline_controller.pipelines.references import Reference
from crossdock_proto.pipelines import NewStep
from crossdock_proto.runs import LARGEST_VALUE, storable
from crossdock_proto.tasks import Artifact, Task

INPUTS_FOLDER = ".crossdock-inputs"


class Results:
    """For one step."""

    def __init__(
        self, owner: Owner, parents: Mapping[str, StoredStep], parameters: Mapping[str, JsonValue]
    ) -> None:
        self.values: dict[Reference, JsonValue] = {}
        self.inputs: dict[str, Artifact] = {}
        """The artifacts that reach the step as files, by their path on its node."""
        self._owner = owner
        self._parents = parents
        self._parameters = parameters
        self._tasks: dict[str, Task] = {}

    async def fetch(self, step: NewStep) -> None:
        for reference in references.of_step(step):
            try:
                self.values[reference] = await self._value(reference)
            except Unavailable:
                raise
            except Refusal as refusal:
                raise Invalid(
                    f"{reference.text}: {refusal.problem.message}", refusal.problem.remedy
                ) from None

    async def _value(self, reference: Reference) -> JsonValue:
        _, part, key, _ = reference
        if part == "own":
            return self._parameters[key]
        step = self._parents[reference.step]
        if step.task_id is None:
            return step.url if key == "url" else step.endpoint_id
        if (part, key) == ("plain", "id"):
            return step.task_id
        if part == "metrics":
            value = figures.figure(await self._owner.metrics(step.task_id), key)
            return value if math.isfinite(value) else json.dumps(value)
        if part == "models":
            return await self._model(step.task_id, int(key))
        if step.task_id not in self._tasks:
            self._tasks[step.task_id] = await self._owner.task(step.task_id)
        task = self._tasks[step.task_id]
        if (part, key) == ("plain", "model") and not (step.kind == "function" and key in task.artifacts):
            return await self._model(task.id, -1)
        return _parameter(task, key) if part == "parameters" else await self._artifact(task, key)

    async def _model(self, task_id: str, index: int) -> str:
        made = await self._owner.models(task_id)
        if not -len(made) <= index < len(made):
            raise Invalid(f"task {task_id[:8]} made {len(made) or 'no'} model{'s' * (len(made) != 1)}")
        return made[index].id

    async def _artifact(self, task: Task, name: str) -> JsonValue:
        if (artifact := task.artifacts.get(name)) is None:
            raise Invalid(f'task {task.id[:8]} has no artifact "{name}"{suggestion(name, task.artifacts)}')
        if (file := artifact.file) is None:
            return artifact.uri
        if artifact.type in ("JSON", "string") and file.size <= LARGEST_VALUE:
            content = artifact.preview.encode()
            if len(content) != file.size:
                content = await self._owner.call("GET", f"/files/{file.digest}")
            with suppress(ValueError, RecursionError):  # What no parameter can hold goes as a file.
                return storable(json.loads(content) if artifact.type == "JSON" else content.decode())
        filename = PurePosixPath(artifact.filename).name.removesuffix(".zip" * (artifact.type == "archive"))
        path = f"{INPUTS_FOLDER}/{len(self.inputs) + 1}/{filename if filename.strip('.') else 'artifact'}"
        self.inputs[path] = Artifact(type=artifact.type, mode="input", file=file, filename=artifact.filename)
        return path


def _parameter(task: Task, full_name: str) -> JsonValue:
    section, name = task_edits.locate(task.parameters, full_name)
    if (parameter := task.parameters.get(section, {}).get(name)) is None:
        known = (f"{section}/{name}" for section, names in task.parameters.items() for name in names)
        raise Invalid(f'task {task.id[:8]} has no parameter "{full_name}"{suggestion(full_name, known)}')
    with suppress(ValueError):
        return storable(values.from_text(parameter.value, parameter.type, parameter.optional))
    return parameter.value
