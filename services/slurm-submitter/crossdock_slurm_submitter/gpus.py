"""Turns an amount of GPU into Slurm's generic resources."""

import math
import re
from dataclasses import dataclass

from crossdock_launching.backend import Rejected
from crossdock_proto.attempts import Cause, Failure
from crossdock_proto.sbatch import Directives

COUNTING = ("gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket")
"""The options other than --gres that ask for GPUs."""
DEPENDENT = ("cpus-per-gpu", "mem-per-gpu", "ntasks-per-gpu", "gpu-bind", "gpu-freq")
"""The options that mean nothing without whole GPUs."""

_ENTRY = re.compile(r"(?:gres[:/])?(gpu|shard|mps)(?::(?![0-9]+$)([^:]+))?(?::([0-9]+))?")


@dataclass(frozen=True)
class Gres:
    name: str
    model: str | None
    count: int

    def __str__(self) -> str:
        return ":".join(filter(None, [self.name, self.model, str(self.count)]))


def requested(directives: Directives) -> Gres | None:
    """The GPUs, or parts of one, that some directives ask for."""
    counted = [f"gpu:{directives[option]}" for option in COUNTING if directives.get(option)]
    for entry in [*_entries(directives), *counted]:
        if found := _ENTRY.fullmatch(entry):
            return Gres(found[1], found[2], int(found[3] or 1))
    return None


def replaced(directives: Directives, gres: Gres | None) -> Directives:
    """The directives with `gres` as their only request for GPUs. Other generic resources stay."""
    entries = [entry for entry in _entries(directives) if not _ENTRY.fullmatch(entry)]
    dropped = COUNTING if gres and gres.name == "gpu" else COUNTING + DEPENDENT
    kept = {option: value for option, value in directives.items() if option not in dropped}
    return kept | {"gres": ",".join([str(gres), *entries] if gres else entries) or False}


def _entries(directives: Directives) -> list[str]:
    gres = directives.get("gres")
    return [entry for entry in gres.split(",") if entry.lower() != "none"] if isinstance(gres, str) else []


def gres_for(
    wanted: float, *, example: Gres | None, example_gpus: float | None, shards_per_gpu: int | None
) -> Gres:
    """What to ask for to get `wanted` GPUs, where the queue asks for `example` to get `example_gpus`."""
    model = example.model if example else None
    if example and example_gpus and example.name == "gpu" and example.count > example_gpus:
        # Each device is a part of a GPU (MIG), and several parts do not act as a larger one.
        if wanted <= example_gpus:
            return example
        raise _refused(wanted, f"this queue hands out {example}, which is {example_gpus:g} GPU")
    if wanted == int(wanted):
        return Gres("gpu", model, int(wanted))
    if wanted > 1:
        raise _refused(wanted, "Slurm gives a job either whole GPUs or a part of one")
    name = "mps" if example and example.name == "mps" else "shard"
    per_gpu: float | None = shards_per_gpu if name == "shard" else None
    if not per_gpu and example and example_gpus and example.name == name:
        per_gpu = example.count / example_gpus
    if not per_gpu:
        raise _refused(
            wanted,
            "this cluster is not set up to share GPUs",
            "Ask for whole GPUs, or set the cluster's `shards_per_gpu` if its Slurm has shards.",
        )
    return Gres(name, model, max(1, math.ceil(round(wanted * per_gpu, 6))))


def _refused(
    wanted: float, why: str, remedy: str = "Ask for another amount, or use another queue."
) -> Rejected:
    message = f"the task asks for {wanted:g} GPU, but {why}"
    return Rejected(Failure(cause=Cause.REJECTED, message=message, remedy=remedy))
