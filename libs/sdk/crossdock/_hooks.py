"""Watches the libraries that a script imports, so that it needs no change to be tracked.

It loads in every Python process of a task, so it imports nothing until one of them is imported.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_CONNECTOR = "trainer.connectors.logger_connector.logger_connector"
_WATCHERS = {
    "argparse": "_parameters.hook:watch_argparse",
    "click.core": "_parameters.hook:watch_click",
    "typer._click.core": "_parameters.hook:watch_click",
    "transformers.trainer_callback": "_automatic.trainers:watch_transformers",
    f"lightning.pytorch.{_CONNECTOR}": "_automatic.trainers:watch_lightning",
    f"pytorch_lightning.{_CONNECTOR}": "_automatic.trainers:watch_lightning",
    "lightning.fabric.loggers.csv_logs": "_automatic.writers:watch_csv_logs",
    "lightning_fabric.loggers.csv_logs": "_automatic.writers:watch_csv_logs",
    "torch.distributed.distributed_c10d": "_group.roll_call:watch_torch",
    "tensorboard.summary.writer.event_file_writer": "_automatic.writers:watch_event_files",
    "tensorboardX.event_file_writer": "_automatic.writers:watch_event_files",
}
"""By module: the function that is given it, once it is imported."""


def install() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
        for name in _WATCHERS:
            if module := sys.modules.get(name):
                _watch(name, module)


class Guard:
    """Runs a hook's code. After the first error it says so, and runs no more of it."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._broken = False

    def run(self, work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if self._broken:
            return None
        try:
            return work(*arguments, **options)
        except Exception as error:
            self._broken = True
            self._say(error)
            return None

    def _say(self, error: Exception) -> None:
        from contextlib import suppress

        if os.environ.get("CROSSDOCK_TASK_ID"):
            with suppress(OSError, ValueError):
                print(f"crossdock: no longer recording {self._what}: {error!r:.300}", file=sys.stderr)


def observe(owner: type, method: str, what: str, observer: Callable[..., None]) -> None:
    """Call `observer` before each call of the method, with the same arguments."""
    from functools import wraps

    original, guard = getattr(owner, method), Guard(what)

    @wraps(original)
    def observed(*arguments: Any, **options: Any) -> Any:
        guard.run(observer, *arguments, **options)
        return original(*arguments, **options)

    setattr(owner, method, observed)


def _watch(name: str, module: object) -> None:
    home, _, function = _WATCHERS[name].partition(":")
    guard = Guard(f"from {name.partition('.')[0]}")
    guard.run(lambda: getattr(import_module(f"crossdock.{home}"), function)(module))


class _Finder:
    def __init__(self) -> None:
        self._sought: set[str] = set()
        """Another tool's finder may ask all the finders in turn, as this one does."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in _WATCHERS or name in self._sought:
            return None
        self._sought.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._sought.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec)
        return spec


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: Any) -> None:
        self._spec = spec
        self._loader = spec.loader

    def exec_module(self, module: Any) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        _watch(self._spec.name, module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)
