"""Settings kept in a dict, a dataclass or a plain object: recorded, and changed in place by a clone's edits."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import MutableMapping
from typing import Any

from crossdock._parameters import values
from crossdock._parameters.ledger import LEDGER, edited_value
from crossdock.errors import Invalid

_MAX_DEPTH = 16


def connect(settings: object, section: str) -> None:
    if (
        not isinstance(settings, MutableMapping)
        and not dataclasses.is_dataclass(settings)
        and not hasattr(settings, "__dict__")
    ):
        raise Invalid(
            f"a {type(settings).__name__} cannot be connected", "Give a dict, a dataclass or an object."
        )
    _connect(settings, section, ())
    LEDGER.save()


def _connect(settings: Any, section: str, path: tuple[str, ...]) -> None:
    """Nested settings get names like `optimizer/lr`."""
    if len(path) > _MAX_DEPTH:
        raise Invalid(f"{section}/{path[0]} nests more than {_MAX_DEPTH} levels deep, or holds itself")
    declared = (
        {field.name: field.type for field in dataclasses.fields(settings)}
        if dataclasses.is_dataclass(settings)
        else {}
    )
    for key, value in _items(settings, declared):
        name = "/".join((*path, str(key)))
        if (isinstance(value, MutableMapping) and value) or (
            dataclasses.is_dataclass(value) and not isinstance(value, type)
        ):
            _connect(value, section, (*path, str(key)))
            continue
        kind, optional = _kind(declared.get(key), value), value is None
        if edit := LEDGER.edit_of(section, name):
            value = _like(value, edited_value(edit, kind, optional, f"{section}/{name}"))
            _assign(settings, key, value)
        LEDGER.note(section, name, value, type=kind or values.kind_of(value), optional=optional)


def _items(settings: Any, declared: dict[str, Any]) -> list[tuple[Any, Any]]:
    if isinstance(settings, MutableMapping):
        return list(settings.items())
    if declared:
        return [(name, getattr(settings, name, None)) for name in declared]
    own = [name for name in {**vars(type(settings)), **vars(settings)} if not name.startswith("_")]
    return [(name, value) for name in own if not callable(value := getattr(settings, name))]


def _kind(annotation: object, value: object) -> str:
    """An annotation knows that `lr: float = 1` is no int, and what `Optional[int] = None` takes."""
    text = annotation.__name__ if annotation in (str, int, float, bool) else str(annotation)
    plain = re.sub(r"^Optional\[(.*)\]$|^(.*) \| None$", r"\1\2", text.replace("typing.", "")).replace(
        "List[", "list["
    )
    return plain if values.is_checked(plain) else values.kind_of(value)


def _like(before: Any, edited: Any) -> Any:
    """A tuple stays a tuple, and a Path or an Enum is made again from its text."""
    if (
        edited is None
        or before is None
        or (values.is_checked(values.kind_of(before)) and not isinstance(before, tuple))
    ):
        return edited
    members = getattr(type(before), "__members__", {})
    try:
        return members.get(str(edited).rpartition(".")[2]) or type(before)(edited)
    except (TypeError, ValueError) as error:
        raise Invalid(f'"{edited}" cannot be made into a {type(before).__name__}: {error}') from None


def _assign(settings: Any, key: Any, value: object) -> None:
    if isinstance(settings, MutableMapping):
        settings[key] = value
    elif dataclasses.is_dataclass(settings) and not isinstance(settings, type):
        object.__setattr__(settings, key, value)  # A frozen one too.
    else:
        setattr(settings, key, value)
