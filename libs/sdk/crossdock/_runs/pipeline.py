"""`PipelineController`: describes a graph of steps, and hands it to Crossdock."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from crossdock import _sending, _volumes
from crossdock._api import Api, Record, default_api
from crossdock._runs.plain import stated
from crossdock._runs.run import Run
from crossdock._runs.shipping import ship
from crossdock._runs.surroundings import literally, task_fields
from crossdock._task import Task
from crossdock.errors import Invalid, NotFound

_LINES_SHOWN = 15
_CLEARML_FIELDS = {
    "script.repository": "code.repository",
    "script.branch": "code.branch",
    "script.tag": "code.tag",
    "script.version_num": "code.commit",
    "script.working_dir": "code.working_dir",
    "script.requirements.pip": "packages.requirements",
}


class PipelineController(Run):
    """Add steps, then `start`. Values may hold references such as `${train.id}`; docs/pipelines.md lists them."""

    _noun, _members, _key = "pipeline", "steps", "name"

    def __init__(
        self,
        name: str,
        project: str = "Default",
        version: str | None = None,
        *,
        abort_on_failure: bool = False,
    ) -> None:
        """With `abort_on_failure` the first step to fail stops the others. `version` is taken and not used."""
        self._stated: Record = {"name": name, "project": project, "abort_on_failure": abort_on_failure}
        self._parameters: Record = {}
        self._steps: list[Record] = []

    def __repr__(self) -> str:
        return f"PipelineController(id={self._record and self.id!r}, name={self._stated['name']!r})"

    @classmethod
    def get(cls, pipeline_id: str) -> PipelineController:
        """One that has been started, by its id or a unique prefix of that."""
        return cls._of(default_api().get("/pipelines/{pipeline_id}", pipeline_id=pipeline_id))

    def add_parameter(self, name: str, default: Any = None, description: str | None = None) -> None:
        """Steps refer to it as `${pipeline.NAME}`, and a rerun can change it. `description` is taken and not used."""
        self._require_unstarted()
        self._parameters[name] = stated(default, f'the parameter "{name}"')

    def set_default_execution_queue(self, default_execution_queue: str) -> None:
        self._stated["queue"] = default_execution_queue

    def add_step(
        self,
        name: str,
        base_task_id: str | Task | None = None,
        parents: Sequence[str] | None = None,
        parameter_override: Mapping[str, Any] | None = None,
        *,
        task_overrides: Mapping[str, Any] | None = None,
        execution_queue: str | None = None,
        base_task_project: str | None = None,
        base_task_name: str | None = None,
        retry_on_failure: int = 0,
        cache_executed_step: bool | None = None,
    ) -> None:
        """Run a clone of a task. `task_overrides` sets its fields by path, such as `{"resources.gpu": 2}`.

        `cache_executed_step` makes the step always, or never, take an earlier run's result for the same inputs.
        """
        if base_task_id is None and base_task_name is None:
            raise Invalid(
                f'step "{name}" has no base task', "Give base_task_id, or base_task_name and its project."
            )
        base = base_task_id or Task.get_task(project_name=base_task_project, task_name=base_task_name)
        fields = {
            "base_task_id": base,
            "parameters": dict(parameter_override or {}),
            "patch": _patch(task_overrides),
        }
        self._add(name, parents, execution_queue, retry_on_failure, reuse=cache_executed_step, **fields)

    def add_function_step(
        self,
        name: str,
        function: Callable[..., object],
        function_kwargs: Mapping[str, Any] | None = None,
        function_return: Sequence[str] | None = None,
        *,
        parents: Sequence[str] | None = None,
        packages: str | Sequence[str] | None = None,
        repo: str | Path | None = None,
        docker: str | None = None,
        helper_functions: Sequence[Callable[..., object]] | None = None,
        task_overrides: Mapping[str, Any] | None = None,
        execution_queue: str | None = None,
        retry_on_failure: int = 0,
        cache_executed_step: bool | None = None,
    ) -> None:
        """Call a function in a task. Its source is sent, with the imports, constants and helpers that it uses.

        `packages` is a list of requirements, or the path of a file of them. By default the node installs what
        the function imports, in this machine's versions. `repo` is a folder to send along, and to run it in.
        """
        arguments = dict(function_kwargs or {})
        try:
            shipped = ship(function, helper_functions or ())
            inspect.signature(function).bind(**arguments)
            environment = literally(task_fields(shipped, packages, repo))
        except TypeError as error:
            raise Invalid(f'step "{name}": function_kwargs do not fit {function.__name__}: {error}') from None
        except Invalid as error:
            raise Invalid(f'step "{name}": {error.message}', error.remedy) from None
        called = {"name": function.__name__, "source": shipped.source, "arguments": arguments}
        called["returns"] = _names(function_return)
        patch = _patch(
            {**_sending.stated({"container.image": docker}), **(task_overrides or {})}, environment
        )
        fields = {"function": called, "patch": patch, "reuse": cache_executed_step}
        self._add(name, parents, execution_queue, retry_on_failure, **fields)

    def add_endpoint_step(
        self,
        name: str,
        model_id: str,
        endpoint_name: str,
        *,
        parents: Sequence[str] | None = None,
        execution_queue: str | None = None,
        engine: str | Mapping[str, Any] | None = None,
        replicas: int | None = None,
        resources: Mapping[str, Any] | None = None,
        volumes: str | Sequence[str] = (),
        retry_on_failure: int = 0,
    ) -> None:
        """Serve a model, and complete once it answers.

        An endpoint that has the name already is given the model, and keeps its URL, queue, engine and resources.
        """
        wanted: Record = {
            "name": endpoint_name,
            "model_id": model_id,
            "replica_count": replicas,
            "engine": engine,
        }
        wanted |= {"resources": dict(resources or {}), "volumes": _volumes.wanted(volumes)}
        self._add(name, parents, execution_queue, retry_on_failure, endpoint=wanted)

    def start(self, queue: str | None = None, *, reuse: bool = False) -> PipelineController:
        """Returns once Crossdock has checked and taken it. `queue` is for the steps that name none.

        With `reuse`, a step takes the result of an earlier run of this name and project if its inputs were the same.
        """
        self._require_unstarted()
        body = {**self._stated, **_sending.stated({"queue": queue}), "reuse": reuse}
        body.update(parameters=self._parameters, steps=self._steps)
        with self._starting(body["name"]) as chosen:
            self._record = default_api().post("/pipelines", {**body, "id": chosen})
        self._announce()
        return self

    def rerun(
        self, parameters: Mapping[str, Any] | None = None, fresh: Sequence[str] = ()
    ) -> PipelineController:
        """Start the same graph again, over the base tasks as they are now. Steps with the same inputs are reused.

        The steps named in `fresh` run even so.
        """
        body = {"fresh": _names(fresh), "parameters": stated(dict(parameters or {}), "a parameter")}
        with self._starting(self.record["name"]) as chosen:
            return self._of(
                default_api().post(
                    "/pipelines/{pipeline_id}/rerun", {**body, "id": chosen}, pipeline_id=self.id
                )
            )

    def abort(self, reason: str = "") -> None:
        self._record = default_api().post(
            "/pipelines/{pipeline_id}/abort", {"reason": reason}, pipeline_id=self.id
        )

    stop = abort

    def delete(self) -> None:
        """Its tasks, models and endpoints stay."""
        default_api().delete("/pipelines/{pipeline_id}", pipeline_id=self.id)

    def is_running(self) -> bool:
        return self._record is not None and self.status == "running"

    def is_successful(self) -> bool:
        return self._record is not None and self.status == "completed"

    @property
    def steps(self) -> dict[str, Record]:
        """By name, asked for anew: each has a `status`, a `reason` or `failure`, and a `task_id` or a `url`."""
        return {step["name"]: step for step in self.reload()["steps"]}

    def get_task(self, step: str) -> Task:
        """A step's task. What a function returned is among its `artifacts`."""
        if not (task_id := self.steps.get(step, {}).get("task_id")):
            raise NotFound(f'pipeline {self.id[:8]} has no task for a step "{step}"')
        return Task.get_task(task_id)

    @classmethod
    def _of(cls, record: Record) -> PipelineController:
        found = cls(record["name"], record["project"])
        found._record = record
        return found

    def _add(
        self, name: str, parents: Sequence[str] | None, queue: str | None, retries: int, **fields: Any
    ) -> None:
        self._require_unstarted()
        step = {"name": name, "parents": _names(parents), "queue": queue, "retries": retries, **fields}
        self._steps.append(stated(step, f'what step "{name}" is given'))

    def _fetch(self, api: Api, run_id: str, after: int, wait: float, patience: float | None = None) -> Record:
        return dict(
            api.get(
                "/pipelines/{pipeline_id}",
                pipeline_id=run_id,
                query={"after": after, "wait": wait},
                patience=patience,
            )
        )

    def _give_room(self, api: Api) -> None:
        api.post("/pipelines/{pipeline_id}/waiters", pipeline_id=self.id)

    def _describe(self, member: Record) -> str:
        where = f" (task {member['task_id'][:8]})" if member["task_id"] else ""
        return ": ".join(filter(None, (f"{member['name']} {member['status']}{where}", detail(member))))

    def _explanation(self) -> str:
        failed = [step for step in self.record["steps"] if step["failure"]]
        lines = []
        if failed and self.record["status"] == "failed":
            first = min(failed, key=lambda step: step["ended_at"])
            lines = [f"  {line}" for line in first["failure"]["last_lines"][-_LINES_SHOWN:]]
            lines.append(f"Mend it, then: crossdock pipeline rerun {self.id[:8]}, or start(reuse=True).")
        return "\n".join([super()._explanation(), *lines])


def detail(step: Record) -> str | None:
    """What there is to say of a step beyond its status."""
    if step["status"] == "reused":
        return f"from pipeline {step['reused_from'][:8]}"
    said: str | None = step["failure"]["message"] if step["failure"] else step["reason"]
    return step["url"] if step["status"] == "completed" else said


def _names(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _patch(overrides: Mapping[str, Any] | None, patch: Record | None = None) -> Record:
    """`{"a.b": 1}` as `{"a": {"b": 1}}`."""
    patch = patch or {}
    for path, value in (overrides or {}).items():
        *outer, last = _CLEARML_FIELDS.get(path, path).split(".")
        place = patch
        for field in outer:
            inner = place.get(field)
            place[field] = dict(inner) if isinstance(inner, dict) else {}
            place = place[field]
        place[last] = value
    return patch
