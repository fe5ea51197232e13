"""Gives a task its environment: from the cache if it is there, else built once for all who ask."""

from __future__ import annotations

import hashlib
import json
import os
import shlex
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crossdock._environment import local, machine, pins
from crossdock._environment.cache import Build, Cache, Manifest, locked
from crossdock._environment.sources import Source, choose
from crossdock._limits import limit
from crossdock.errors import Unavailable

CACHE_LIMIT = 50 * 1024**3


@dataclass(frozen=True)
class Environment:
    variables: dict[str, str]
    """To lay over os.environ for the command."""
    resolved: dict[str, str] | None
    """A Pins; None if the node's Python is used as it is."""


def prepare(
    packages: dict[str, Any], root: Path, working_dir: Path, cache: Path, log: Callable[[str], None]
) -> Environment:
    """`packages` is a Packages. The environment stays in the cache at least until this process ends."""
    root, cache = root.resolve(), cache.absolute()
    source = choose(packages, root, (root / working_dir).resolve())
    try:
        if source is None:
            return Environment({"PATH": _path_for_own_python(cache)}, None)
        asked, earlier = source.digest(root), packages.get("resolved")
        same_kind = earlier and earlier["platform"] == machine.platform()
        exact = earlier["requirements"] if earlier and same_kind else None
        if exact and not pins.answers(exact, asked):
            exact = None
        build = _Lookup(Cache(cache), root, asked).obtain(source, exact, log)
    except OSError as error:
        raise Unavailable(
            f"cannot prepare an environment in {cache}: {error}",
            "Check that the cluster's cache is writable and has room, or lower CROSSDOCK_CACHE_LIMIT.",
        ) from error
    if earlier:
        _report(earlier, build.manifest.pins, log, additions=True)
    elif source.observed:
        _report(packages["in_use"], build.manifest.pins, log, additions=False)
    variables = {
        "PATH": _before_path(build.folder / "bin"),
        "VIRTUAL_ENV": str(build.folder),
        # Empty means unset. Bytecode is written as modules are first imported: most of torch never is.
        "PYTHONDONTWRITEBYTECODE": "",
        local.ROOT_VARIABLE: str(root),
    }
    return Environment(variables, {"platform": machine.platform(), "requirements": build.manifest.pins})


class _Lookup:
    """The cache as one request on one machine sees it."""

    def __init__(self, cache: Cache, root: Path, asked: str) -> None:
        self._cache, self._root = cache, root
        # An environment holds absolute paths: its own, and those of the Python that it was made from.
        python = [os.path.realpath(sys.executable), sys.version, machine.shipped()]
        self._facts = [asked, machine.platform(), python, str(cache.folder)]

    def obtain(self, source: Source, exact: str | None, log: Callable[[str], None]) -> Build:
        if not (cached := self._cached(exact)):
            most, key = limit("CROSSDOCK_CACHE_LIMIT", CACHE_LIMIT), self._cache.keys / self._key(exact)
            with locked(key, waiting=lambda: log("Waiting for another task to build the same environment")):
                cached = self._cached(exact)
                build = cached or self._build(source, exact, log)
            if not cached:
                self._cache.trim(most, log)
                return build
        log(f"Using the cached environment for {source.label}")
        return cached

    def _key(self, exact: str | None, code: dict[str, str] | None = None) -> str:
        versions = None if exact is None else sorted(pins.by_name(exact).values())
        return _digest([self._facts, versions, code or {}])

    def _cached(self, exact: str | None) -> Build | None:
        """Only a build shows which local packages the requirements lead to, so the last one says where to look."""
        last = self._cache.peek(self._key(exact))
        if not last:
            return None
        code = {path: local.digest(self._root / path, path in last.editable) for path in last.local}
        return self._cache.use(self._key(exact, code), lambda manifest: manifest.local == code)

    def _build(self, source: Source, exact: str | None, log: Callable[[str], None]) -> Build:
        from crossdock._environment.installing import install

        def fill(folder: Path) -> Manifest:
            return install(folder, source, exact, self._root, self._cache, log)

        started = time.monotonic()
        log(f"Building an environment from {source.label}" + (", as last resolved" if exact else ""))
        with locked(self._cache.uv_lock, shared=True):
            build = self._cache.build(fill)
        for versions in (build.manifest.pins, exact):
            self._cache.publish(self._key(versions, build.manifest.local), build)
            self._cache.publish(self._key(versions), build)
        log(f"Built the environment in {time.monotonic() - started:.1f} s")
        return build


def _report(before: dict[str, str], after: str, log: Callable[[str], None], additions: bool) -> None:
    if changes := pins.differences(before["requirements"], after, additions):
        log(f"Versions differ from those recorded on {before['platform']}:")
        for line in changes:
            log(line)


def _path_for_own_python(cache: Path) -> str:
    own = Path(sys.executable)
    if all(_is_own_python(shutil.which(name)) for name in ("python", "python3")):
        return _before_path()
    if all(_is_own_python(own.with_name(name)) for name in ("python", "python3")):
        return _before_path(own.parent)
    # Scripts, since a virtual environment's Python forgets its packages when started through a link.
    folder = cache / "programs" / f"python-{_digest(sys.executable)}"
    for name in ("python", "python3"):
        if not (folder / name).exists():
            folder.mkdir(parents=True, exist_ok=True)
            partial = folder / f".{os.urandom(8).hex()}"
            partial.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
            partial.chmod(0o755)
            partial.replace(folder / name)
    return _before_path(folder)


def _is_own_python(path: Path | str | None) -> bool:
    beside = path and os.path.dirname(path) == os.path.dirname(sys.executable) and os.path.exists(path)
    return bool(path and beside and os.path.samefile(path, sys.executable))


def _before_path(*folders: Path) -> str:
    return os.pathsep.join([*map(str, folders), os.environ.get("PATH") or os.defpath])


def _digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]
