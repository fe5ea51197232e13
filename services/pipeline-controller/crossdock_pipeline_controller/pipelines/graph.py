"""Checks a pipeline's graph: its names, its references and its order."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter

from crossdock_chassis import task_edits
from crossdock_chassis.problems import Invalid, Refusal, Unavailable, suggestion
from crossdock_pipeline_controller import bases
from crossdock_pipeline_controller.pipelines import references
from crossdock_pipeline_controller.pipelines.references import Reference
from crossdock_proto.pipelines import NewPipeline, NewStep
from crossdock_proto.tasks import TaskSpec

MOST_LINKS = 100_000
"""Parents and references, over all steps."""


@contextmanager
def blaming(step: NewStep) -> Iterator[None]:
    try:
        yield
    except Unavailable:
        raise
    except Refusal as refusal:
        raise Invalid(f'step "{step.name}": {refusal.problem.message}', refusal.problem.remedy) from None


def ordered(pipeline: NewPipeline, specs: Mapping[str, TaskSpec]) -> list[NewStep]:
    """Each after its parents, among which are now the steps that it refers to. `specs` are the base tasks."""
    steps: dict[str, NewStep] = {}
    for step in pipeline.steps:
        if steps.setdefault(step.name, step) is not step:
            raise Invalid(f'two steps are named "{step.name}"')
    parents, links = {}, 0
    for step in pipeline.steps:
        with blaming(step):
            found = references.of_step(step)
            if (links := links + len(found) + len(step.parents)) > MOST_LINKS:
                raise Invalid(f"a pipeline can have {MOST_LINKS:,} parents and references in all")
            parents[step.name] = [*step.parents, *(each.step for each in found if each.part != "own")]
            for name in parents[step.name]:
                if name not in steps:
                    raise Invalid(f'there is no step "{name}"{suggestion(name, steps)}')
            for reference in found:
                _check(reference, pipeline, steps, specs)
            if any(each.part != "own" for each in references.within(step.queue)):
                raise Invalid("its queue can refer only to the pipeline's parameters")
    return [
        steps[name].model_copy(update={"parents": list(dict.fromkeys(parents[name]))})
        for name in _sorted(parents)
    ]


def _sorted(parents: Mapping[str, list[str]]) -> list[str]:
    """In rounds, and within a round as they were given."""
    sorter, places = TopologicalSorter(parents), {name: place for place, name in enumerate(parents)}
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1]
        shown = cycle if len(cycle) <= 20 else [*cycle[:10], "...", *cycle[-2:]]
        raise Invalid(f"the steps form a cycle: {' -> '.join(shown)}") from None
    order = []
    while ready := sorter.get_ready():
        order += sorted(ready, key=places.__getitem__)
        sorter.done(*ready)
    return order


def _check(
    reference: Reference, pipeline: NewPipeline, steps: Mapping[str, NewStep], specs: Mapping[str, TaskSpec]
) -> None:
    def require(known: list[str], what: str) -> None:
        if reference.key not in known:
            hint = suggestion(reference.key, known) or f"; it has {', '.join(known[:20]) or 'none'}"
            raise Invalid(f'{reference.text}: {what} "{reference.key}"{hint}')

    if reference.part == "own":
        return require(list(pipeline.parameters), "the pipeline has no parameter")
    step = steps[reference.step]
    if step.endpoint:
        if reference.part != "plain":
            raise Invalid(
                f'{reference.text}: step "{step.name}" is an endpoint, which has only an id and a url'
            )
        require(["id", "url"], f'step "{step.name}" has no')
    elif reference.part == "plain":
        require(
            ["id", "model", *(step.function.returns if step.function else ())], f'step "{step.name}" has no'
        )
    elif reference.part == "parameters" and step.function:
        require(
            [f"kwargs/{name}" for name in step.function.arguments], f'step "{step.name}" has no parameter'
        )
    elif reference.part == "parameters" and step.base_task_id and "parameters" not in step.patch:
        spec = specs[step.base_task_id]
        if task_edits.locate(spec.parameters, reference.key) not in [
            task_edits.locate(spec.parameters, each) for each in step.parameters
        ]:
            bases.require_parameters(spec, [reference.key])
    elif reference.part == "artifacts" and reference.key.endswith(".url"):
        raise Invalid(
            f"{reference.text}: an artifact is passed itself, not by its URL",
            "Leave out .url, and the step gets the path of a copy on its node.",
        )
    return None
