"""The packages that the running script has imported."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import Distribution, PathDistribution
from pathlib import Path
from typing import Any

from crossdock._environment import machine
from crossdock._environment.requirements import canonical, redacted

_SITE = re.compile(r"(.*[/\\](?:site|dist)-packages)[/\\](.*)")
# Imported by Python's own start-up in most environments, whatever the script does.
_START_UP = re.compile(r"_distutils_hack|_virtualenv|__editable__|sitecustomize")


def in_use() -> dict[str, str] | None:
    """A Pins, or None if the script uses nothing but the standard library and its own code."""
    return _pins(_imported_files())


def providing(paths: Iterable[str]) -> dict[str, str] | None:
    """A Pins of the packages that installed these files."""
    files: dict[str, set[str]] = {}
    for match in filter(None, map(_SITE.fullmatch, paths)):
        files.setdefault(match[1], set()).add(match[2].replace(os.sep, "/"))
    return _pins(files)


def is_installed(path: str) -> bool:
    return bool(_SITE.fullmatch(path))


def _pins(by_site: dict[str, set[str]]) -> dict[str, str] | None:
    lines = set()
    for site, files in by_site.items():
        for folder in (*Path(site).glob("*.dist-info"), *Path(site).glob("*.egg-info")):
            if _provides(folder, files) and (line := pinned(PathDistribution(folder))):
                lines.add(line)
    if not lines:
        return None
    return {"platform": machine.platform(), "requirements": "".join(line + "\n" for line in sorted(lines))}


def pinned(distribution: Distribution) -> str | None:
    """The requirement that installs it again. None for the SDK, and for what came from a folder."""
    fields = distribution.metadata
    if "Name" not in fields or canonical(fields["Name"]) == "crossdock":
        return None
    name, direct = canonical(fields["Name"]), origin(distribution)
    url = redacted(direct.get("url", ""))
    # conda's packages name the folder that they were built in, but are releases like any other.
    if not url or (distribution.read_text("INSTALLER") or "").strip() == "conda":
        return f"{name}=={fields['Version']}"
    if vcs := direct.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif url.startswith("file:"):
        return None
    return f"{name} @ {url}" + (f"#subdirectory={direct['subdirectory']}" if "subdirectory" in direct else "")


def origin(distribution: Distribution) -> dict[str, Any]:
    """Where it was installed from (PEP 610); empty if that was an index."""
    with suppress(ValueError):
        return dict(json.loads(distribution.read_text("direct_url.json") or "{}"))
    return {}


def _imported_files() -> dict[str, set[str]]:
    files: dict[str, set[str]] = {}
    # The SDK's own import must not make a script of the standard library wait for an environment.
    sdks_own = {"urllib3"} - vars(sys.modules["__main__"]).keys()
    for name, module in list(sys.modules.items()):
        # Plain attribute access would make a lazy module load itself.
        with suppress(AttributeError, TypeError):
            match = _SITE.fullmatch(object.__getattribute__(module, "__dict__").get("__file__"))
            if match and not _START_UP.match(name) and name.partition(".")[0] not in sdks_own:
                files.setdefault(match[1], set()).add(match[2].replace(os.sep, "/"))
    return files


def _provides(folder: Path, files: set[str]) -> bool:
    """By its list of files where it has one, since several packages can share a top-level name."""
    with suppress(OSError), open(folder / "RECORD", encoding="utf-8", errors="replace") as record:
        return any(line.partition(",")[0] in files for line in record)
    with suppress(OSError):
        names = (folder / "top_level.txt").read_text().split()
        return any(f"{name}/__init__.py" in files or f"{name}.py" in files for name in names)
    return False
