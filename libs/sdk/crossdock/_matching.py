"""Names and tags as ClearML's queries match them. A user's regular expression runs here, never on the server."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress


def is_plain(pattern: str) -> bool:
    return not re.search(r"[\\^$.|?*+(){}\[\]]", pattern)


def name_matches(name: str, pattern: str) -> bool:
    with suppress(re.error):
        if re.search(pattern, name, re.IGNORECASE):
            return True
    return pattern.casefold() in name.casefold()


def tags_match(held: Sequence[str], wanted: Sequence[str]) -> bool:
    """Any of `wanted`, or all that follow `__$all`; none marked `-`; `__$not` negates the next one."""
    any_of: list[bool] = []
    all_of: list[bool] = []
    group, negate = any_of, False
    for tag in wanted:
        if tag in ("__$all", "__$and", "__$any", "__$or"):
            group = all_of if tag in ("__$all", "__$and") else any_of
        elif tag.startswith("-"):
            all_of.append(tag[1:] not in held)
        elif tag != "__$not":
            group.append((tag in held) != negate)
        negate = tag == "__$not"
    return all(all_of) and (any(any_of) or not any_of)
