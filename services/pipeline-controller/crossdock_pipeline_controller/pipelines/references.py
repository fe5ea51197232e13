"""`${step.what}` in a step's values: finding such references, and putting values in their place."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from pydantic import JsonValue

from crossdock_chassis.problems import Invalid
from crossdock_proto.pipelines import OWN_NAME, NewStep
from crossdock_proto.runs import LARGEST_VALUE

_MARK = re.compile(r"\$\$\{|\$\{([^{}]*)\}|\$\{")
_MODEL = re.compile(r"models\.output\.(-?\d{1,6})\.id")
_LITERAL = "Write $${ for the characters ${ themselves."
_MOST_TEXT = 16 * LARGEST_VALUE

Part = Literal["own", "plain", "parameters", "artifacts", "metrics", "models"]


class Reference(NamedTuple):
    step: str
    part: Part
    """`own` is a parameter of the pipeline, and `plain` a step's `id`, `url`, `model` or return value."""
    key: str
    text: str


def parse(inner: str) -> Reference:
    text = f"${{{inner[:300]}}}"
    step, _, path = inner.strip().partition(".")
    part, dotted, key = path.partition(".")
    if not (step and path):
        raise Invalid(f"{text} is not a reference, such as ${{STEP.id}} or ${{pipeline.NAME}}", _LITERAL)
    if step == OWN_NAME:
        return Reference(step, "own", path, text)
    if not dotted:
        return Reference(step, "plain", path, text)
    if model := _MODEL.fullmatch(path):
        return Reference(step, "models", model[1], text)
    for known in ("parameters", "artifacts", "metrics"):
        if part == known and key:
            return Reference(step, known, key, text)
    raise Invalid(
        f"{text} names nothing that a step has",
        "After the step's name write id, model, a return value, parameters.SECTION/NAME, artifacts.NAME, "
        "metrics.NAME or models.output.INDEX.id.",
    )


def within(value: JsonValue) -> Iterator[Reference]:
    if isinstance(value, str):
        yield from filter(None, map(_reference, _MARK.finditer(value)))
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from within(item)


def of_step(step: NewStep) -> list[Reference]:
    places: list[JsonValue] = [step.queue, step.patch, step.parameters]
    if step.function:
        places.append(step.function.arguments)
    if step.endpoint:
        places += [step.endpoint.name, step.endpoint.model_id]
    return list(dict.fromkeys(within(places)))


def filled(value: JsonValue, look_up: Callable[[Reference], JsonValue]) -> JsonValue:
    """A reference that is the whole of a text keeps its value's type. What is put in is never searched again."""
    if isinstance(value, dict):
        return {name: filled(item, look_up) for name, item in value.items()}
    if isinstance(value, list):
        return [filled(item, look_up) for item in value]
    if not isinstance(value, str):
        return value
    if (whole := _MARK.fullmatch(value)) and (reference := _reference(whole)):
        return look_up(reference)
    added = 0

    def replacement(mark: re.Match[str]) -> str:
        nonlocal added
        reference = _reference(mark)
        text = as_text(look_up(reference)) if reference else "${"
        if (added := added + len(text)) > _MOST_TEXT:
            raise Invalid(f"the references in one text come to more than {_MOST_TEXT // 1024} KiB")
        return text

    return _MARK.sub(replacement, value)


def as_text(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _reference(mark: re.Match[str]) -> Reference | None:
    if mark[0] == "${":
        raise Invalid(f'"{mark.string[mark.start() :][:60]}" has no closing }}', _LITERAL)
    return None if mark[1] is None else parse(mark[1])
