"""Limits that a variable can change, and sizes as people write them."""

from __future__ import annotations

import os
import re

from crossdock.errors import Invalid

_AMOUNT = re.compile(r"(\d{1,18}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


def limit(variable: str, default: int) -> int:
    """Read a number such as `5000`, `2G` (powers of 1000) or `512MiB` (powers of 1024)."""
    text = os.environ.get(variable, "").strip()
    if not text:
        return default
    match = _AMOUNT.fullmatch(text)
    if not match:
        raise Invalid(f'{variable} is "{text}", which is not an amount', "Write it as 500000, 512Mi or 2G.")
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


def in_units(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} TiB"
