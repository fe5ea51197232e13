"""Parameter values as text, and back. The scheduler checks edits with the same code that the node reads them with."""

from __future__ import annotations

import json
import numbers
import re
from typing import Any

_SCALARS = {"str": str, "int": int, "float": float, "bool": bool}
_BOOLEANS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}
_DESCRIPTIONS = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "list": "a list, like [1, 2]",
    "dict": 'a mapping, like {"a": 1}',
}


def is_checked(kind: str) -> bool:
    """Whether text of this type can be turned back into the value without the script's help."""
    return kind in (*_SCALARS, "list", "dict") or _item_kind(kind) is not None


def kind_of(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, (list, tuple)):
        kinds = {kind_of(item) for item in value}
        kinds = {"float"} if kinds == {"int", "float"} else kinds
        return f"list[{kinds.pop()}]" if len(kinds) == 1 and kinds <= _SCALARS.keys() else "list"
    if type(value).__module__ == "numpy" and isinstance(value, numbers.Real):
        return "int" if isinstance(value, numbers.Integral) else "float"
    return "dict" if isinstance(value, dict) else type(value).__name__


def to_text(value: object) -> str | None:
    if value is None or type(value) is str:
        return value
    if isinstance(value, (list, tuple, dict)) or type(value) in (bool, int, float):
        try:
            return json.dumps(value, default=str, ensure_ascii=False)
        except (TypeError, ValueError):  # Keys that JSON does not have, or a cycle.
            pass
    return str(value)


def from_text(text: str | None, kind: str, optional: bool = False) -> Any:
    """The value that a person means by `text`. Raises ValueError with what was expected."""
    if text is None or (text.strip() in ("None", "null") and (optional or kind != "str")):
        return None
    if kind == "str" or not is_checked(kind):
        return text
    if item_kind := _item_kind(kind):
        return [from_text(to_text(item), item_kind) for item in _items(text)]
    try:
        if kind == "bool":
            return _BOOLEANS[text.strip().lower()]
        if kind in ("int", "float"):
            return _whole_number(text) if kind == "int" else float(text)
        value = _items(text, of_any_type=True) if kind == "list" else guess(text)
        if kind_of(value).startswith(kind):
            return value
    except (KeyError, ValueError, OverflowError):
        pass
    raise ValueError(f'"{text[:80]}" is not {_DESCRIPTIONS[kind]}')


def guess(text: str) -> Any:
    """JSON or a Python literal; failing both, as with 007, the text itself."""
    import ast

    for read in (json.loads, ast.literal_eval):
        try:
            return read(text.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text


def _item_kind(kind: str) -> str | None:
    return kind[5:-1] if kind.startswith("list[") and kind[5:-1] in _SCALARS else None


def _whole_number(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        if not float(text).is_integer():
            raise
        return int(float(text))  # As in 1e6.


def _items(text: str, of_any_type: bool = False) -> list[Any]:
    """From `[1, 2]`, `1,2`, `1 2` or `[a, b]`. An item with no quotes stays text, so that 1.10 is not cut to 1.1."""
    inner = text = text.strip()
    if text[:1] in ("[", "("):
        inner = text[1:-1]
        if text[-1] not in "])" or re.search(r"""[\[\](){}"']""", inner):
            if isinstance(value := guess(text), (list, tuple)):
                return list(value)
            raise ValueError(f'"{text[:80]}" is not {_DESCRIPTIONS["list"]}')
    words = [word.strip() for word in inner.split("," if "," in inner else None) if word.strip()]
    return [guess(word) for word in words] if of_any_type else words
