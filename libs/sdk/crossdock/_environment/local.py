"""Packages that are part of the task's own code, whose folder changes with every attempt."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Container, Iterator
from pathlib import Path

ROOT_VARIABLE = "CROSSDOCK_CODE_ROOT"
_ROOT = f"__import__('os').environ.get('{ROOT_VARIABLE}', '/nonexistent')"
_METADATA = ("pyproject.toml", "setup.py", "setup.cfg")
_BY_PRODUCT = re.compile(r"\.git|__pycache__|.*\.egg-info")


def files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for parent, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not _BY_PRODUCT.fullmatch(name))
        yield from filter(Path.is_file, (Path(parent, name) for name in sorted(names)))


def digest(path: Path, editable: bool, among: Container[Path] | None = None) -> str:
    """Of what the installed package depends on. `among` leaves out the files that building it made."""
    if editable:
        # Its modules are read as they are needed, but the build notes which top-level ones there are.
        read = [*(path / name for name in _METADATA), *sorted(path.glob("requirements*"))]
        named = sorted([*path.glob("*/__init__.py"), *path.glob("src/*/__init__.py")])
    else:
        read, named = list(files(path)), []
    total = hashlib.sha256()
    for file in (*read, *named):
        if file.is_file() and (among is None or file in among):
            total.update(os.fsencode(file.relative_to(path)) + b"\0")
            if file not in named:
                total.update(hashlib.sha256(file.read_bytes()).digest())
    return total.hexdigest()


def path_line(relative: str) -> str:
    """A line for a .pth file that makes a folder of the running attempt's code importable."""
    return f"import sys; sys.path.append({_ROOT} + {relative!a})"


def unbind(hook: Path, root: Path) -> None:
    """Turn an editable package's .pth file or import hook from `root` to the running attempt's code."""
    before = hook.read_text("utf-8", "surrogateescape")
    if hook.suffix == ".pth":
        pattern = rf"^{re.escape(str(root))}(/.*|)$"
        after = re.sub(pattern, lambda match: path_line(match[1]), before, flags=re.MULTILINE)
    else:
        after = re.sub(rf"""(['"]){re.escape(str(root))}(?=/|\1)""", lambda m: f"{_ROOT} + {m[1]}", before)
    if after != before:
        hook.unlink()  # It may be a hard link into uv's cache.
        hook.write_text(after, "utf-8", "surrogateescape")
