"""A command line read with argparse: recorded as the section Args, with a clone's edits laid over it."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from typing import Any

from crossdock._hooks import Guard
from crossdock._parameters import values
from crossdock._parameters.ledger import ARGS, LEDGER, edited_value
from crossdock._runner.folder import Record
from crossdock.errors import Invalid

Parsed = tuple[argparse.Namespace, list[str]]

_SIMPLE = ("str", "int", "float", "bool")


def parse(parser: argparse.ArgumentParser, parse_as_usual: Callable[[], Parsed]) -> Parsed:
    LEDGER.attach_if_own_code()
    excused = [
        action for action in _actions(parser, None) if action.required and LEDGER.edit_of(ARGS, action.dest)
    ]
    for action in excused:
        action.required = False
    try:
        namespace, rest = parse_as_usual()
    finally:
        for action in excused:
            action.required = True
    for action in _actions(parser, namespace):
        if hasattr(namespace, action.dest):
            _take(parser, action, namespace)
    LEDGER.save()
    LEDGER.line_is_read = True
    return namespace, rest


def _actions(parser: argparse.ArgumentParser, parsed: argparse.Namespace | None) -> Iterator[argparse.Action]:
    """With those of its subcommands: the chosen one if `parsed` tells which, else all."""
    for action in parser._actions:
        if not isinstance(action, argparse._SubParsersAction):
            yield action
            continue
        chosen = getattr(parsed, action.dest, None)
        for name, subparser in action.choices.items():
            if chosen in (None, name):
                yield from _actions(subparser, parsed)


def _take(parser: argparse.ArgumentParser, action: argparse.Action, namespace: argparse.Namespace) -> None:
    """A bad edit stops the script. A value that cannot be recorded does not."""
    guard = Guard(f"{ARGS}/{action.dest}")
    kind = guard.run(_kind, action, getattr(namespace, action.dest)) or ""
    optional = action.default is None and not action.required
    if edit := LEDGER.edit_of(ARGS, action.dest):
        try:
            setattr(namespace, action.dest, _converted(action, edit, kind, optional))
        except (Invalid, ValueError, TypeError, argparse.ArgumentTypeError) as error:
            parser.error(f"the value set for {ARGS}/{action.dest} is refused: {error}")
    guard.run(_record, action, getattr(namespace, action.dest), kind, optional)


def _record(action: argparse.Action, value: object, kind: str, optional: bool) -> None:
    choices = list(action.choices) if isinstance(action.choices, (list, tuple, set, dict)) else []
    checkable = values.is_checked(kind) and 0 < len(choices) <= 1000
    LEDGER.note(
        ARGS,
        action.dest,
        value,
        type=kind,
        optional=optional,
        description="" if action.help in (None, argparse.SUPPRESS) else str(action.help),
        choices=[_choice(each, kind) for each in choices if each is not None] if checkable else None,
    )


def _choice(choice: object, kind: str) -> str | None:
    return values.to_text(float(choice) if kind == "float" and isinstance(choice, int) else choice)


def _takes_many(action: argparse.Action) -> bool:
    return action.nargs not in (None, 0, argparse.OPTIONAL) or isinstance(action, argparse._AppendAction)


def _kind(action: argparse.Action, value: object) -> str:
    declared = getattr(action.type, "__name__", "") if action.type else "str"
    if action.nargs == 0:
        return (
            "int"
            if isinstance(action, argparse._CountAction)
            else values.kind_of(value if value is not None else action.const) or "bool"
        )
    if _takes_many(action):
        nested = (
            isinstance(action, argparse._AppendAction)
            and action.nargs is not None
            and not isinstance(action, argparse._ExtendAction)
        )
        return f"list[{declared}]" if declared in _SIMPLE and not nested else values.kind_of(value) or "list"
    # With no `type`, a default of 3 is a better guide than argparse's own "str".
    if action.type is None and value is not None:
        return values.kind_of(value)
    return declared if declared in _SIMPLE else values.kind_of(value) or declared


def _converted(action: argparse.Action, edit: Record, kind: str, optional: bool) -> Any:
    value = edited_value(edit, kind, optional, f"{ARGS}/{action.dest}")
    many = _takes_many(action) and isinstance(value, list)
    items = value if many else [value]
    # The script's own function makes a Path from text, or refuses a number.
    if (
        callable(action.type)
        and action.type not in (str, int, float, bool)
        and not isinstance(items[0] if items else None, (list, dict))
    ):
        items = [None if item is None else action.type(values.to_text(item) or "") for item in items]
    for item in items:
        if action.choices is not None and item is not None and item not in action.choices:
            raise ValueError(f"{item!r} is not one of its choices")
    return items if many else items[0]
