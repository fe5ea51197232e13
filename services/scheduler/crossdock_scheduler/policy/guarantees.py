"""What counts as within a team's guarantee.

A task with GPUs is judged by its GPUs, and by its CPUs or memory only where those are what is fought over.
So a team that borrows CPUs elsewhere does not lose its guaranteed GPUs for it.
"""

from collections.abc import Collection

from crossdock_scheduler.policy.snapshot import ROUNDING, Amounts

BESIDE_GPUS = ("cpu", "memory")


def leading_kind(amounts: Amounts) -> str:
    return "gpu" if "gpu" in amounts else "cpu"


def speaks_of(guaranteed: Amounts, amounts: Amounts) -> bool:
    """A guarantee of GPUs gives no right to run tasks without any, nor one of CPUs a right to GPUs."""
    with_gpu = "gpu" in amounts
    return any(kind.startswith("gpu") == with_gpu for kind in amounts if kind in guaranteed)


def excess(
    guaranteed: Amounts, others: Amounts, amounts: Amounts, contested: Collection[str] = ()
) -> dict[str, float] | None:
    """How far a task of `amounts`, on top of the team's `others`, lies beyond. None if no room would help."""
    if not speaks_of(guaranteed, amounts):
        return None
    beyond = {}
    for kind, amount in amounts.items():
        if kind in guaranteed and (kind.startswith("gpu") or "gpu" not in amounts or kind in contested):
            if amount > guaranteed[kind] + ROUNDING:
                return None
            if (lack := others.get(kind, 0) + amount - guaranteed[kind]) > ROUNDING:
                beyond[kind] = lack
    return beyond


def claimed(guaranteed: Amounts, contested: Collection[str]) -> list[str]:
    """The CPUs or memory that a team may take from one that is guaranteed none.

    Only if its guarantee covers all that it lacks of them, or two teams could each take one from the other.
    """
    kinds = [kind for kind in BESIDE_GPUS if kind in contested]
    return kinds if all(kind in guaranteed for kind in kinds) else []


def borrows(
    guaranteed: Amounts, use: Amounts, amounts: Amounts, contested: Collection[str], claim: Collection[str]
) -> bool:
    """Whether an attempt of `amounts`, which is part of the team's `use`, may be reclaimed."""
    if any(kind in amounts and kind not in guaranteed for kind in claim):
        return True
    others = {kind: use.get(kind, 0) - amount for kind, amount in amounts.items()}
    return excess(guaranteed, others, amounts, contested) != {}
