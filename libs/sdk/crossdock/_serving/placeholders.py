"""Fills in an engine's command for the node that it runs on."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

_USABLE_MEMORY = 0.9
"""Of a GPU share. The rest is for each process's CUDA context, which the engine does not count."""


def for_hardware(environ: Mapping[str, str], has_gpu_driver: bool) -> dict[str, str]:
    gpus = float(environ.get("CROSSDOCK_GPUS") or 0)
    on_gpu = gpus > 0 and has_gpu_driver
    # A MIG instance is a fraction to the scheduler, but a whole device to the process inside it.
    on_mig = any("MIG-" in environ.get(f"{maker}_VISIBLE_DEVICES", "") for maker in ("CUDA", "NVIDIA"))
    share = gpus if 0 < gpus < 1 and not on_mig else 1
    return {
        "device": "auto" if on_gpu else "cpu",
        # Most checkpoints are 16-bit, which many CPUs can only emulate, slowly.
        "dtype": "auto" if on_gpu else "float32",
        "gpu_memory": f"{share * _USABLE_MEMORY:.3g}",
    }


def fill(command: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """Other braces, such as those of a JSON argument, stay as they are."""
    return [re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), word) for word in command]
