"""`crossdock task plots`."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
