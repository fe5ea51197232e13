"""First on a task's PYTHONPATH, so that even an unmodified script has its arguments recorded and edited."""

import os
import sys
from importlib import machinery, util
from typing import Any


def _run_the_hidden_one() -> None:
    """The site or the project may have a sitecustomize of its own, which this one hides."""
    here = os.path.dirname(__file__)
    spec = machinery.PathFinder.find_spec(__name__, [entry for entry in sys.path if entry != here])
    if spec and spec.loader:
        spec.loader.exec_module(util.module_from_spec(spec))


class _ArgparseFinder:
    """Waits for the program to import argparse, so that one that does not pays nothing."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        spec = machinery.PathFinder.find_spec(name, path) if name == "argparse" else None
        if spec and spec.loader:
            sys.meta_path.remove(self)
            execute = spec.loader.exec_module

            def execute_and_watch(module: Any) -> None:
                execute(module)
                from crossdock._parameters.hook import watch

                watch(module)

            spec.loader.exec_module = execute_and_watch  # type: ignore[method-assign]
        return spec


if sys.hexversion >= 0x03090000:  # The task may start another Python, too old for the SDK.
    sys.meta_path.insert(0, _ArgparseFinder())
_run_the_hidden_one()
