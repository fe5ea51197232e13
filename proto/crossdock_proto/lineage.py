"""Lineage: what a model was made from."""

from datetime import datetime

from crossdock_proto.base import Contract, Digest, Id
from crossdock_proto.models import ModelState


class DatasetTaken(Contract):
    id: Id
    name: str
    version: int
    digest: Digest


class Origin(Contract):
    """The task that made a model, as it was when the model was registered."""

    task_id: Id
    task_name: str
    repository: str | None
    branch: str | None
    commit: str | None
    has_diff: bool
    """Tracked files differed from the commit."""
    snapshot: Digest | None
    """Of the archive of its code."""
    datasets: list[DatasetTaken]
    input_models: list[Id]


class LineageModel(ModelState):
    origin: Origin | None = None
    deleted_at: datetime | None = None


class Lineage(Contract):
    models: list[LineageModel]
    """The model, then those that `parent`, `adapter.base_id` and `origin.input_models` lead to: each once, the
    nearest first, up to 100."""
    truncated: bool = False
    """There are more."""
