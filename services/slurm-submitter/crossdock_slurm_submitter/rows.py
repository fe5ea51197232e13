"""A job as squeue shows it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    id: str
    state: str
    exit_code: int
    signal: int
    partition: str
    """Several, with commas, while it waits in more than one."""
    nodes: str
    time_limit: int | None
    """In seconds, as is `time_used`."""
    time_used: int | None
    memory: int | None
    """The bytes that it was given, which a directive or the partition's default may have decided."""
    preempted: bool
    """It was chosen for preemption. If it then ends by itself within the GraceTime, its state may not say so."""
    reason: str
