"""Packages that an environment takes from the node's own Python instead of installing them again.

uv sees only what is inside an environment. So while it works, each such package has a stand-in there: its
metadata and no files. uv keeps those that satisfy the requirements and installs over the others.
"""

from __future__ import annotations

import re
import shlex
import shutil
from collections.abc import Iterable
from importlib.metadata import Distribution, PathDistribution
from pathlib import Path

from crossdock._environment.requirements import canonical, name_of

_INSTALLER = "crossdock-stand-in"
_VERSION = re.compile(r"(\d+!)?\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[A-Za-z0-9.]+)?")
BUILT_FOR_THE_IMAGE = re.compile(r"torch|torchvision|torchaudio|(pytorch-)?triton|vllm|flash-attn|xformers")
"""Compiled against each other and the image's GPU libraries, so that no requirement replaces them."""


def distributions(metadata_folders: list[str]) -> dict[str, Distribution]:
    found: dict[str, Distribution] = {}
    for folder in metadata_folders:
        distribution = PathDistribution(Path(folder))
        fields = distribution.metadata if Path(folder).is_file() or any(Path(folder).iterdir()) else None
        if fields and "Name" in fields and "Version" in fields and _VERSION.fullmatch(fields["Version"]):
            found.setdefault(canonical(fields["Name"]), distribution)
    found.pop("crossdock", None)
    return found


def add_stand_ins(shipped: dict[str, Distribution], site: Path) -> None:
    for name, distribution in shipped.items():
        folder = site / f"{name.replace('-', '_')}-{distribution.version}.dist-info"
        fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {distribution.version}"]
        fields += [
            f"Provides-Extra: {extra}" for extra in distribution.metadata.get_all("Provides-Extra") or ()
        ]
        # What the image does without, it has in another form, such as the system's CUDA.
        needs = [line for line in distribution.requires or () if name_of(line) in shipped or _is_extra(line)]
        fields += [f"Requires-Dist: {line}" for line in needs]
        folder.mkdir()
        (folder / "METADATA").write_text("\n".join(fields) + "\n", "utf-8")
        (folder / "INSTALLER").write_text(_INSTALLER)
        (folder / "RECORD").write_text(
            "".join(f"{folder.name}/{f},,\n" for f in ("METADATA", "INSTALLER", "RECORD"))
        )


def remove_stand_ins(site: Path) -> set[str]:
    """Return the names of those that uv kept."""
    kept = set()
    for marker in list(site.glob("*.dist-info/INSTALLER")):
        if marker.read_text() == _INSTALLER:
            kept.add(canonical(marker.parent.name.partition("-")[0]))
            shutil.rmtree(marker.parent)
    return kept


def link(metadata_folders: list[str], kept: Iterable[Distribution], site: Path, programs: Path) -> None:
    """Put the node's packages after the environment's own, and their programs on its Python.

    The image's own `torchrun` would start the image's Python, which lacks what the task installed.
    """
    folders = dict.fromkeys(str(Path(folder).parent) for folder in metadata_folders)
    (site / "zz-crossdock-node.pth").write_text(
        "".join(f"import site; site.addsitedir({f!a})\n" for f in folders)
    )
    for entry in (entry for distribution in kept for entry in distribution.entry_points):
        target = re.match(r"([\w.]+)\s*:\s*([\w.]+)", entry.value)
        program = programs / entry.name
        if entry.group == "console_scripts" and target and "/" not in entry.name and not program.exists():
            # The second line is a command to the shell and a string to Python; a #! line cannot be quoted.
            program.write_text(
                f"#!/bin/sh\n'''exec' {shlex.quote(str(programs / 'python'))} \"$0\" \"$@\"\n' '''\n"
                f"import sys\nfrom {target[1]} import {target[2].partition('.')[0]}\n"
                f"if __name__ == '__main__':\n    sys.exit({target[2]}())\n"
            )
            program.chmod(0o755)


def needed(lines: Iterable[str], kept: dict[str, Distribution]) -> set[str]:
    """Those of `kept` that the requirements name, directly or through one another."""
    found: set[str] = set()
    waiting = list(lines)
    while waiting:
        line = waiting.pop()
        name = name_of(line)
        if name and name in kept and name not in found and not _is_extra(line):
            found.add(name)
            waiting += kept[name].requires or ()
    return found


def _is_extra(line: str) -> bool:
    return bool(re.search(r";.*\bextra\s*==", line))
