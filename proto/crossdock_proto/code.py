"""What a task runs: its code, packages, image and parameters."""

from pathlib import PurePosixPath
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from crossdock_proto.base import Contract, File, Line, Name, Text, VariableName


def _inside(path: str) -> str:
    if path.startswith("/") or ".." in PurePosixPath(path).parts:
        raise ValueError(f'"{path}" must be a path inside the code, with no leading / and no ..')
    return path


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    if parts.password or (parts.username and parts.scheme in ("http", "https")):
        raise ValueError("the repository's URL holds a credential; store that as a team secret and name it")
    return url


CodePath = Annotated[Line, AfterValidator(_inside)]


class Code(Contract):
    """The node unpacks `snapshot` if there is one, else clones `repository`, else starts in an empty folder."""

    snapshot: File | None = None
    repository: Annotated[Line, AfterValidator(_without_credentials)] | None = None
    branch: Line | None = None
    tag: Line | None = None
    commit: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{4,64}$")] | None = None
    """Set by the first clone when only a branch was given, so that later runs use the same code."""
    secret: VariableName | None = None
    """The team secret that opens a private repository: a token, `user:password` or an SSH private key."""
    diff: Text = ""
    """The working tree's changes since `commit`, for reference unless `apply_diff` is set."""
    apply_diff: bool = False
    """Apply `diff`, which may have no lines of context, to the clone of `repository`."""
    working_dir: CodePath = "."
    entry_point: Line | None = None
    binary: Line | None = None
    """The Python that the task was first run with, for reference."""


class Pins(Contract):
    """Exact versions, and the kind of machine that they are known to suit."""

    platform: Line
    requirements: Text


class Packages(Contract):
    """The first of these gives the environment: `file`, `requirements`, the code's own project files, `in_use`."""

    file: CodePath | None = None
    """A requirements file, from the root of the code."""
    requirements: Text | None = None
    """In pip's format. Empty text means: use the node's Python as it is."""
    in_use: Pins | None = None
    """What the script had imported on its author's machine."""
    resolved: Pins | None = None
    """What the last run installed. A clone reuses it on the same kind of machine."""
    conda: Text = ""
    """Recorded, not installed."""


class Container(Contract):
    """`image` replaces the queue's on Kubernetes, and on Slurm with `containers`. The rest is only recorded."""

    image: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._/:@+-]{0,511}$")] | None = None
    arguments: Line = ""
    setup_shell_script: Text = ""


class Parameter(Contract):
    value: Text | None = None
    """As text: a string as it is, anything else as JSON. Null is Python's None."""
    type: Line = ""
    """`str`, `int`, `float`, `bool`, `dict`, `list` or `list[T]` with T among the first four.
    Edits are checked against these; any other name is kept, and its value is left to the script."""
    description: Text = ""
    choices: list[Line] | None = Field(None, max_length=1000)
    optional: bool = False
    """Its default is None, so the text `None` means None even for a string."""
    edited: bool = False
    """Set by a user. On a node, only such values replace the script's own."""


Parameters = Annotated[
    dict[Name, Annotated[dict[Name, Parameter], Field(max_length=5000)]], Field(max_length=100)
]
"""By section, such as `Args`, then name."""
