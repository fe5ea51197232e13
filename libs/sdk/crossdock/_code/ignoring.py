"""The rules of a .gitignore file, for a folder that git does not manage."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

_TOKEN = re.compile(r"(?<![^/])\*\*/|\*+|\[[!^]?\]?[^\]]*\]|\\.|.")


class Rule(NamedTuple):
    pattern: re.Pattern[str]
    keeps: bool
    folders_only: bool


def parse(text: str, prefix: str = "") -> list[Rule]:
    """`prefix` is the file's folder from the root: empty, or ending in a slash."""
    rules = []
    for line in text.splitlines():
        line = re.sub(r"(?<!\\) +$", "", line)
        if not line or line.startswith("#"):
            continue
        glob = line.removeprefix("!").removesuffix("/")
        any_depth = "" if "/" in glob else "(?:.*/)?"
        body = "".join(_translate(token) for token in _TOKEN.findall(glob.removeprefix("/")))
        with suppress(re.error):  # Git, too, lets a malformed pattern match nothing.
            pattern = re.compile(re.escape(prefix) + any_depth + body, re.DOTALL)
            rules.append(Rule(pattern, keeps=line.startswith("!"), folders_only=line.endswith("/")))
    return rules


def ignored(rules: Sequence[Rule], path: str, is_folder: bool) -> bool:
    for rule in reversed(rules):
        if (is_folder or not rule.folders_only) and rule.pattern.fullmatch(path):
            return not rule.keeps
    return False


def _translate(token: str) -> str:
    if token == "**/":
        return "(?:.*/)?"
    if token.startswith("*"):
        return "[^/]*"
    if token == "?":
        return "[^/]"
    if token.startswith("[") and len(token) > 2:
        return "[" + re.sub("^!", "^", token[1:-1]).replace("[", r"\[") + "]"
    return re.escape(token[-1])
