"""Which of a source's files an import takes. Pure."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

_HOUSEKEEPING = re.compile(r"(^|/)(\.git/|\.cache/|(\.gitattributes|\.DS_Store)$)")
_STEM = "(model|pytorch_model|diffusion_pytorch_model|adapter_model)"
_SHARD = r"(-\d+-of-\d+)?"
_SAFETENSORS = re.compile(rf"{_STEM}{_SHARD}\.safetensors")
_PICKLED = re.compile(rf"{_STEM}(\.fp16)?{_SHARD}\.bin(\.index\.json)?")
_OTHER_FRAMEWORKS = re.compile(
    r"(^|/)(onnx|openvino|coreml|original)/|(^|/)(tf_model|flax_model|diffusion_flax_model|rust_model|openvino_model)"
    r"[.-][^/]*$|\.(onnx|onnx_data|tflite|gguf)$|^consolidated[^/]*\.(safetensors|pth)$"
)


class Choice(NamedTuple):
    taken: list[str]
    duplicates: list[str]
    """Left out unasked, as other formats of the weights that are taken."""


def choose(paths: Collection[str], include: Sequence[str], exclude: Sequence[str]) -> Choice:
    wanted = sorted(path for path in paths if not _HOUSEKEEPING.search(path) and not _matches(path, exclude))
    if include:
        return Choice([path for path in wanted if _matches(path, include)], [])
    duplicates = _duplicates(set(wanted))
    return Choice([path for path in wanted if path not in duplicates], sorted(duplicates))


def _matches(path: str, patterns: Sequence[str]) -> bool:
    """As on the Hub: `*` also matches slashes, and `onnx/` is all in that folder."""
    return any(fnmatchcase(path, f"{pattern}*" if pattern.endswith("/") else pattern) for pattern in patterns)


def _duplicates(paths: set[str]) -> set[str]:
    """Only those that well-known names give away: a file too many does less harm than one too few."""
    places = {path: posixpath.split(path) for path in paths}
    safe = {folder for folder, name in places.values() if _SAFETENSORS.fullmatch(name)}
    has_torch = safe or any(_PICKLED.fullmatch(name) for _, name in places.values())
    found = set()
    for path, (folder, name) in places.items():
        twin = re.sub(r"\.(bin|pt|pth|ckpt|fp16\.safetensors)$", ".safetensors", path)
        if (
            (twin != path and twin in paths)
            or (folder in safe and _PICKLED.fullmatch(name))
            or (has_torch and _OTHER_FRAMEWORKS.search(path))
        ):
            found.add(path)
    return found
