"""Routes argparse and Click through Crossdock. Small, since it loads in every process of a task that imports one."""

from __future__ import annotations

import sys
from typing import Any

_OWN = "crossdock.own"
"""In a Click context's `meta`, which subcommands share: whether it reads this process's command line."""

_parsing = False


def watch_argparse(argparse: Any) -> None:
    original = argparse.ArgumentParser.parse_known_args
    if hasattr(original, "watched"):
        return

    def parse_known_args(self: Any, args: Any = None, namespace: Any = None) -> Any:
        global _parsing
        args = None if args is None else list(args)  # An iterator can be read only once.
        # A subcommand's parser is nested, and a library may parse a list of its own.
        if _parsing or not (args is None or args[-len(sys.argv) + 1 :] == sys.argv[1:]):
            return original(self, args, namespace)
        from crossdock._parameters.arguments import parse

        _parsing = True
        try:
            return parse(self, lambda: original(self, args, namespace))
        finally:
            _parsing = False

    parse_known_args.watched = True  # type: ignore[attr-defined]
    argparse.ArgumentParser.parse_known_args = parse_known_args


def watch_click(core: Any) -> None:
    """`core` is Click's module of that name, or Typer's copy of it."""
    parse_as_usual, handle_as_usual = core.Command.parse_args, core.Parameter.handle_parse_result

    def parse_args(self: Any, ctx: Any, args: list[str]) -> Any:
        if ctx.parent is None:
            ctx.meta[_OWN] = list(args) == sys.argv[1:]
        if not _is_the_scripts(ctx):
            return parse_as_usual(self, ctx, args)
        from crossdock._parameters.commands import parse

        return parse(ctx, lambda: parse_as_usual(self, ctx, args))

    def handle_parse_result(self: Any, ctx: Any, opts: Any, args: list[str]) -> Any:
        if _is_the_scripts(ctx):
            from crossdock._parameters.commands import with_edit

            opts = with_edit(ctx, self, opts)
        return handle_as_usual(self, ctx, opts, args)

    core.Command.parse_args, core.Parameter.handle_parse_result = parse_args, handle_parse_result


def _is_the_scripts(ctx: Any) -> bool:
    """Not a list that a library parses, the shell's completion, or Crossdock's own CLI."""
    home = getattr(ctx.command.callback, "__module__", None) or ""
    return bool(ctx.meta.get(_OWN)) and not ctx.resilient_parsing and not home.startswith("crossdock.")
