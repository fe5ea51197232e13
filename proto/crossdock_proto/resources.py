"""Amounts of GPU, CPU, memory and time, and the ways people write them."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from crossdock_proto.base import Contract, Slug

MOST_NODES = 10_000

_BYTES = {"": 1} | {
    prefix + suffix: base ** (power + 1)
    for power, prefix in enumerate("kmgt")
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"\d{1,18}(?:\.\d{1,9})?"
_LEAST_MEMORY = 1024 * 1024


def _parse_size(value: Any) -> Any:
    if isinstance(value, str):
        found = re.fullmatch(rf"({_NUMBER}) ?([a-z]*)", value.strip().lower())
        if not found or found[2] not in _BYTES:
            raise ValueError(f'"{value}" is not a size; write it like 512Mi or 6Gi')
        value = round(float(found[1]) * _BYTES[found[2]])
    if isinstance(value, int) and value < _LEAST_MEMORY:
        raise ValueError(f"{value} bytes is less than 1Mi; give a unit, like {value}Gi")
    return value


def parse_duration(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.lower().replace(" ", "")
    if clock := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,5}):([0-5]\d):([0-5]\d)", text):
        return sum(int(part or 0) * _SECONDS[unit] for part, unit in zip(clock.groups(), "dhms", strict=True))
    if not re.fullmatch(rf"({_NUMBER}[smhd])+", text):
        raise ValueError(f'"{value}" is not a duration; write it like 90s, 30m, 1h30m, 2d or 01:30:00')
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(rf"({_NUMBER})([smhd])", text))


Size = Annotated[int, Field(le=2**60), BeforeValidator(_parse_size, json_schema_input_type=int | str)]
"""Bytes. Accepts text such as `6Gi` or `500MB`."""
Duration = Annotated[
    float, Field(gt=0, le=3650 * 86400), BeforeValidator(parse_duration, json_schema_input_type=float | str)
]
"""Seconds. Accepts text such as `90s`, `1h30m` or `01:30:00`."""


class Resources(Contract):
    """A shape, a maximum or a capacity. A missing amount is not stated, which is not the same as zero."""

    gpu: float | None = Field(None, ge=0, le=1e6)
    cpu: float | None = Field(None, ge=0, le=1e7)
    memory: Size | None = None

    def amounts(self) -> dict[str, float]:
        stated = {"gpu": self.gpu, "cpu": self.cpu, "memory": self.memory}
        return {kind: amount for kind, amount in stated.items() if amount is not None}

    def over(self, defaults: "Resources") -> "Resources":
        """These amounts, with the unstated ones taken from `defaults`."""
        return Resources.model_validate(defaults.amounts() | self.amounts())

    def __str__(self) -> str:
        return ", ".join(describe_amount(kind, amount) for kind, amount in self.amounts().items())


class Quota(Resources):
    """A capacity, a guarantee or a limit."""

    gpu_types: dict[Slug, Annotated[float, Field(ge=0, le=1e6)]] = Field(default_factory=dict, max_length=100)
    """GPUs by type, such as `{a100: 4}`. Each also counts as a `gpu`."""

    def amounts(self) -> dict[str, float]:
        return super().amounts() | {gpu_kind(name): amount for name, amount in self.gpu_types.items()}


def gpu_kind(gpu_type: str) -> str:
    """Its key among a quota's amounts."""
    return f"gpu:{gpu_type}"


def describe_amount(kind: str, amount: float) -> str:
    if kind != "memory":
        resource, _, gpu_type = kind.partition(":")
        return " ".join(filter(None, [f"{round(amount, 6):g}", gpu_type, resource.upper()]))
    unit = "Gi" if amount >= _BYTES["gi"] else "Mi"
    return f"{round(amount / _BYTES[unit.lower()], 2):g}{unit} of memory"


def describe_duration(seconds: float) -> str:
    parts, rest = [], round(seconds)
    for unit in "dhms":
        count, rest = divmod(rest, _SECONDS[unit])
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or f"{seconds:g}s"
