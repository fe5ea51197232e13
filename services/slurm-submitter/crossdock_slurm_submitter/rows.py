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
    time_limit: str
    reason: str
