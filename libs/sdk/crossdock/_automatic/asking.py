"""What a script may ask of automatic tracking: to leave things out, or to follow one more folder."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Union

from crossdock._automatic.notes import FRAMEWORKS, MACHINE
from crossdock._parameters.ledger import LEDGER
from crossdock._runner.folder import AttemptFolder
from crossdock.errors import Invalid

Switch = Union[bool, Mapping[str, Any]]


def choose(
    folder: AttemptFolder, frameworks: Switch, arg_parser: Switch, resource_monitoring: Switch
) -> None:
    """Takes ClearML's `auto_*` arguments. Keys for what Crossdock does not record are passed over."""
    for name in FRAMEWORKS:
        if not (frameworks.get(name, True) if isinstance(frameworks, Mapping) else frameworks):
            folder.notes.turn_off(name)
    if not resource_monitoring:
        folder.notes.turn_off(MACHINE)
    if isinstance(arg_parser, Mapping):
        LEDGER.choose_arguments({name: bool(wanted) for name, wanted in arg_parser.items()})
    elif not arg_parser:
        LEDGER.choose_arguments({"*": False})


def watch_metrics(folder: AttemptFolder, path: str | os.PathLike[str]) -> None:
    """`path` need not exist yet. What it held before the attempt began is left out."""
    from crossdock._automatic import finding

    root = os.path.realpath(os.path.expanduser(path))
    if os.path.exists(root) and not os.path.isdir(root):
        raise Invalid(f'"{path}" is not a folder', "Name the folder that holds the files.")
    folder.notes.add("folder", root, finding.ends(finding.walk(root).files, before=folder.began()))
