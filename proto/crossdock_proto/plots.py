"""A task's tables, figures, images, texts and media, as they are listed. docs/plots.md has their formats."""

from typing import Literal

from crossdock_proto.base import Contract, Id

PlotKind = Literal["table", "figure", "image", "text", "media"]


class Plot(Contract):
    """A task has one of each kind, title, series and iteration. Its content never changes."""

    id: Id
    task_id: Id
    kind: PlotKind
    format: str
    """Its file's extension. A table is `json`; a figure is Plotly's `json` or a `png`."""
    content_type: str
    """What it is served as. One that a browser could run is `application/octet-stream`."""
    size: int
    title: str
    series: str
    iteration: int
    attempt: int
    node: int
    """The node's rank in its attempt."""
    time: int
    """Milliseconds since 1970, by the node's clock."""
