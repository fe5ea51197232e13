"""Checks a sweep's space against its base task, and fills in its defaults."""

import math
import secrets

from pydantic import JsonValue

from crossdock._parameters import values
from crossdock_chassis import task_edits
from crossdock_chassis.problems import Invalid
from crossdock_pipeline_controller import bases
from crossdock_proto.code import Parameter
from crossdock_proto.sweeps import MOST_TRIALS, Dimension, NewSweep
from crossdock_proto.tasks import TaskEdit, TaskSpec

_USUAL_TRIALS = 20


def completed(new: NewSweep, base_id: str, base: TaskSpec) -> NewSweep:
    bases.require_parameters(base, [*new.space, *new.parameters])
    places = [task_edits.locate(base.parameters, name) for name in (*new.space, *new.parameters)]
    for section, name in {each for each in places if places.count(each) > 1}:
        raise Invalid(f"{section}/{name} is given twice, among the space and the fixed parameters")
    space = {name: _settled(name, dimension, base) for name, dimension in new.space.items()}
    size = math.prod(float(size_of(each)) for each in space.values())
    if new.method == "grid":
        for name in (name for name, dimension in space.items() if size_of(dimension) == math.inf):
            raise Invalid(f"{name}: a grid needs a list of values, or a range with a step")
        if size > MOST_TRIALS:
            raise Invalid(
                f"the grid has {size:,.0f} points, and a sweep can have {MOST_TRIALS:,} trials",
                "Give fewer values, or search it with the method random or bayes.",
            )
    filled = {
        "name": new.name or base.name,
        "project": new.project or base.project,
        "base_task_id": base_id,
        "space": space,
        "max_trials": int(min(size, new.max_trials or (size if new.method == "grid" else _USUAL_TRIALS))),
        "queues": list(dict.fromkeys(new.queues)),
        "seed": secrets.randbelow(2**31) if new.seed is None else new.seed,
    }
    return new.model_copy(update=filled)


def size_of(dimension: Dimension) -> float:
    """How many values it has."""
    if dimension.values is not None:
        return len(dimension.values)
    low, high = bounds(dimension)
    step = dimension.step or (1 if dimension.integer else None)
    return math.floor(min(1e18, (high - low) / step) + 1e-9) + 1 if step else math.inf


def bounds(dimension: Dimension) -> tuple[float, float]:
    assert dimension.low is not None, "it is a range"
    assert dimension.high is not None, "it is a range"
    return dimension.low, dimension.high


def value_at(dimension: Dimension, place: float) -> JsonValue:
    """`place` is the number itself in a range with no step."""
    if dimension.values is not None:
        return dimension.values[int(place)]
    value = bounds(dimension)[0] + place * dimension.step if dimension.step else place
    return round(value) if dimension.integer else float(f"{value:.12g}")


def _settled(name: str, dimension: Dimension, base: TaskSpec) -> Dimension:
    """Each of its values must suit the type that the script declared."""
    section, bare = task_edits.locate(base.parameters, name)
    declared = base.parameters.get(section, {}).get(bare)
    if dimension.values is not None:
        samples = list({_meaning(each, declared): each for each in dimension.values}.values())
        dimension = dimension.model_copy(update={"values": samples})
    else:
        numbers = [*bounds(dimension), *filter(None, [dimension.step])]
        integer = dimension.integer
        if integer is None:
            typed = declared.type if declared and not declared.edited else ""
            integer = (
                typed == "int" if typed in ("int", "float") else all(type(each) is int for each in numbers)
            )
        if integer and any(each % 1 for each in numbers):
            raise Invalid(f"{name} is a whole number, so its range and step must be whole too")
        dimension, samples = dimension.model_copy(update={"integer": integer}), list(numbers[:2])
        if declared and declared.choices:
            raise Invalid(f"{name} is one of {', '.join(declared.choices[:30])}", "Give a list of values.")
    alone = TaskSpec(name=base.name, parameters={section: {bare: declared}} if declared else {})
    for sample in samples:
        task_edits.edited(alone, TaskEdit(parameters={f"{section}/{bare}": sample}))
    return dimension


def _meaning(value: JsonValue, declared: Parameter | None) -> str:
    """Equal for two spellings of one value."""
    kind, text = declared.type if declared else "", values.to_text(value)
    try:
        return repr(values.from_text(text, kind) if kind or text is None else values.guess(text))
    except ValueError:  # The check of its type tells that.
        return repr(value)
