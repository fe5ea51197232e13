"""The text of a Pins: one `name==version` or `name @ URL` a line, after a note of what was asked for."""

from __future__ import annotations

import re

from crossdock._environment.requirements import name_of

_ASKED = "# resolved from requirements "


def written(lines: list[str], asked: str) -> str:
    return "".join(line + "\n" for line in (_ASKED + asked, *sorted(lines)))


def by_name(text: str) -> dict[str, str]:
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())
    return {name: line for line in lines if (name := name_of(line))}


def answers(text: str, asked: str) -> bool:
    """False if the pins were resolved from other requirements than these."""
    return not text.startswith(_ASKED) or text.startswith(_ASKED + asked)


def public(line: str) -> str:
    """Without the build, as in `+cu126`, which only the index that it came from knows."""
    return re.sub(r"(==[\w.!]+)\+[\w.]+", r"\1", line)


def differences(before: str, after: str, additions: bool) -> list[str]:
    old, new = (
        {name: re.split(r"==| @ ", line, maxsplit=1)[-1] for name, line in by_name(text).items()}
        for text in (before, after)
    )
    names = sorted({*old, *new} if additions else old)
    return [
        f"  {name}: {old.get(name, 'none')} -> {new.get(name, 'none')}"
        for name in names
        if old.get(name) != new.get(name)
    ]
