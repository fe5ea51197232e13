"""Whether runs are asked to be offline. It is kept in the environment, so that child processes follow."""

from __future__ import annotations

import os

from crossdock.errors import Invalid

_VARIABLE = "CROSSDOCK_OFFLINE"
_MEANINGS = {
    **dict.fromkeys(("1", "true", "yes", "on"), True),
    **dict.fromkeys(("0", "false", "no", "off"), False),
    "": None,
}


def wanted() -> bool | None:
    """True for always and False for never. None leaves it to whether Crossdock answers."""
    text = os.environ.get(_VARIABLE, "")
    try:
        return _MEANINGS[text.strip().lower()]
    except KeyError:
        raise Invalid(f"{_VARIABLE} is {text!r}", "Set it to 1 or 0, or leave it out.") from None


def ask_for(offline: bool) -> None:
    if offline:
        os.environ[_VARIABLE] = "1"
    elif wanted():
        del os.environ[_VARIABLE]
