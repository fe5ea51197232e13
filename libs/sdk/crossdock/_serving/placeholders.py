"""Fills in an engine's command for the node that it runs on."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

_USABLE_MEMORY = 0.9
"""Of a GPU share. The rest is for each process's CUDA context, which the engine does not count."""
_MAY_LACK = {"adapter_count": "0", "adapter_rank": "0", "shared_gpu_memory": str(_USABLE_MEMORY)}
"""With no value, an option's default is left out, and a word of the command gets these."""
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def for_hardware(environ: Mapping[str, str], has_gpu_driver: bool) -> dict[str, str]:
    gpus = float(environ.get("CROSSDOCK_GPUS") or 0)
    on_gpu = gpus > 0 and has_gpu_driver
    # A MIG instance is a fraction to the scheduler, but a whole device to the process inside it.
    on_mig = any("MIG-" in environ.get(f"{maker}_VISIBLE_DEVICES", "") for maker in ("CUDA", "NVIDIA"))
    share = gpus if 0 < gpus < 1 and not on_mig else 1
    memory = f"{share * _USABLE_MEMORY:.3g}"
    return {
        "device": "auto" if on_gpu else "cpu",
        # Most checkpoints are 16-bit, which many CPUs can only emulate, slowly.
        "dtype": "auto" if on_gpu else "float32",
        # CUDA gives a process only one MIG instance.
        "gpus": "1" if on_mig else str(max(1, int(gpus))),
        "gpu_memory": memory,
        **({"shared_gpu_memory": memory} if on_gpu and share < 1 else {}),
    }


def for_adapters(ranks: Sequence[int]) -> dict[str, str]:
    return {"adapter_count": str(len(ranks)), "adapter_rank": str(max(ranks))} if ranks else {}


def command(plan: Mapping[str, Any], values: Mapping[str, str], adapters: Mapping[str, str]) -> list[str]:
    """`adapters` are folders by name. The user's own arguments come last, to win, and are not filled in."""
    words: list[str] = []
    for word in plan["command"]:
        if word == "{adapters}":
            words += [f"{name}={folder}" for name, folder in adapters.items()]
        else:
            words += fill([word], {**_MAY_LACK, **values})
    for default in plan["defaults"]:
        if all(name in values for name in _PLACEHOLDER.findall(default["value"]) if name in _MAY_LACK):
            (value,) = fill([default["value"]], values)
            words += [default["flag"], _raised(value, default["choices"] or ())]
    return [*words, *plan["arguments"]]


def fill(words: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """Other braces, such as those of a JSON argument, stay as they are."""
    return [_PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), word) for word in words]


def _raised(value: str, choices: Sequence[int | str]) -> str:
    """One that is above them all stays, for the engine to refuse in its own words."""
    enough = [each for each in choices if isinstance(each, int) and value.isdecimal() and each >= int(value)]
    return str(min(enough)) if enough else value
