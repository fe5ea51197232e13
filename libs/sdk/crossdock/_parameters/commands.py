"""A command line read with Click or Typer: recorded as the section Args, with a clone's edits laid over it."""

from __future__ import annotations

import enum
import io
from collections.abc import Callable, Mapping
from typing import Any, get_args

from crossdock._hooks import Guard
from crossdock._parameters import values
from crossdock._parameters.ledger import ARGS, LEDGER, edited_value
from crossdock.errors import Invalid

_KINDS = {"integer": "int", "boolean": "bool", "int": "int", "float": "float", "bool": "bool"}
_MOST_CHOICES = 1000
_guard = Guard("the command's parameters")


def parse(ctx: Any, parse_as_usual: Callable[[], Any]) -> Any:
    """A value is recorded as it reached its parameter's callback, since an edit goes through that too."""
    LEDGER.attach_if_own_code()
    given: dict[str, Any] = {}
    callbacks = [(param, param.callback) for param in ctx.command.params if param.callback]
    for param, callback in callbacks:
        param.callback = _overheard(callback, given)
    try:
        rest = parse_as_usual()
    finally:
        for param, callback in callbacks:
            param.callback = callback
    _guard.run(_record, ctx, given)
    LEDGER.line_is_read |= not hasattr(ctx.command, "list_commands")  # A group's subcommand comes next.
    return rest


def with_edit(ctx: Any, param: Any, opts: Mapping[str, Any]) -> Mapping[str, Any]:
    """`opts` as if the edit stood on the command line, so that the script's own type checks and converts it."""
    if _is_recorded(param) and (edit := LEDGER.edit_of(ARGS, param.name)):
        try:
            kind = _guard.run(_kind, param) or "str"
            return {**opts, param.name: edited_value(edit, kind, _optional(param), f"{ARGS}/{param.name}")}
        except Invalid as error:
            ctx.fail(f"the value set for {ARGS}/{param.name} is refused: {error}")
    return opts


def _overheard(callback: Callable[..., Any], given: dict[str, Any]) -> Callable[..., Any]:
    def overheard(ctx: Any, param: Any, value: Any) -> Any:
        given[param.name] = value
        return callback(ctx, param, value)

    return overheard


def _record(ctx: Any, given: Mapping[str, Any]) -> None:
    for param in ctx.command.params:
        value = given.get(param.name, ctx.params.get(param.name))
        if getattr(param, "hide_input", False) and isinstance(value, str) and value:
            LEDGER.note_secret(value)
        if not _is_recorded(param):
            continue
        kind, edit = _kind(param), LEDGER.edit_of(ARGS, param.name)
        if edit and edited_value(edit, kind, _optional(param), param.name) is None:
            value = ctx.params[param.name] = None  # Click may take None for "not given", and use the default.
        LEDGER.note(
            ARGS,
            param.name,
            _plain(param, value),
            type=kind,
            optional=_optional(param),
            description=getattr(param, "help", None) or "",
            choices=_choices(param),
        )
    LEDGER.save()


def _is_recorded(param: Any) -> bool:
    return bool(param.expose_value) and not getattr(param, "hide_input", False)


def _optional(param: Any) -> bool:
    unset = param.default is None or type(param.default).__name__ == "Sentinel"
    return unset and not param.required


def _type_of(param: Any) -> Any:
    """The newer Typer describes a parameter by its annotation, and has none of Click's types."""
    return getattr(param, "type_descriptor", None) or param.type


def _kind(param: Any) -> str:
    """Any type of the script's own counts as `str`, since it is made from text."""
    declared = _type_of(param)
    if hasattr(declared, "annotation"):
        parts = get_args(declared.annotation) or [declared.annotation]
        names = {getattr(part, "__name__", "") for part in parts}
    else:
        names = {str(part.name).removesuffix(" range") for part in getattr(declared, "types", [declared])}
    item = _KINDS.get(names.pop(), "str") if len(names) == 1 else "str"
    if param.multiple and param.nargs != 1:
        return "list"
    return f"list[{item}]" if param.multiple or param.nargs != 1 else item


def _choices(param: Any) -> list[str | None] | None:
    declared = _type_of(param)
    choices = list(getattr(declared, "choices", None) or ())
    if not (0 < len(choices) <= _MOST_CHOICES and getattr(declared, "case_sensitive", True)):
        return None
    return [values.to_text(_plain(param, choice)) for choice in choices]


def _plain(param: Any, value: Any) -> Any:
    """As it would be typed."""
    if isinstance(value, (list, tuple)):
        return [_plain(param, item) for item in value]
    if isinstance(value, enum.Enum):
        return value.value if hasattr(param, "type_descriptor") else value.name
    if isinstance(value, io.IOBase) or "LazyFile" in type(value).__name__:
        return getattr(value, "name", "-")
    return value
