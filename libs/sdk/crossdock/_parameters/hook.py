"""Routes argparse through Crossdock. Small, since it loads in every Python process of a task that uses argparse."""

from __future__ import annotations

import sys
from typing import Any

_parsing = False


def watch(argparse: Any) -> None:
    original = argparse.ArgumentParser.parse_known_args
    if hasattr(original, "watched"):
        return

    def parse_known_args(self: Any, args: Any = None, namespace: Any = None) -> Any:
        global _parsing
        # A subcommand's parser is nested, and a library may parse a list of its own.
        if _parsing or not (args is None or list(args)[-len(sys.argv) + 1 :] == sys.argv[1:]):
            return original(self, args, namespace)
        from crossdock._parameters.arguments import parse

        _parsing = True
        try:
            return parse(self, lambda: original(self, args, namespace))
        finally:
            _parsing = False

    parse_known_args.watched = True  # type: ignore[attr-defined]
    argparse.ArgumentParser.parse_known_args = parse_known_args
