"""First on a task's PYTHONPATH, so that even an unmodified script has its parameters and metrics recorded."""

import os
import sys
from importlib import machinery, util


def _run_the_hidden_one() -> None:
    """The site or the project may have a sitecustomize of its own, which this one hides."""
    here = os.path.dirname(__file__)
    spec = machinery.PathFinder.find_spec(__name__, [entry for entry in sys.path if entry != here])
    if spec and spec.loader:
        spec.loader.exec_module(util.module_from_spec(spec))


# The task may start another Python, too old for the SDK, or take the SDK off its path.
if sys.hexversion >= 0x03090000 and util.find_spec("crossdock"):
    from crossdock import _hooks

    _hooks.install()
_run_the_hidden_one()
