"""Every event and command that this release knows."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

import crossdock_proto
from crossdock_proto.messages import MessageType


@cache
def message_types() -> tuple[MessageType[Any], ...]:
    """In order of name."""
    names = (f"crossdock_proto.{module.name}" for module in pkgutil.iter_modules(crossdock_proto.__path__))
    found = {
        each for name in names for each in vars(import_module(name)).values() if isinstance(each, MessageType)
    }
    return tuple(sorted(found, key=lambda kind: kind.name))
