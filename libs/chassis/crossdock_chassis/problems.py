"""Refusals. Raised anywhere, one becomes an HTTP answer or a command's rejection."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from crossdock_proto.base import Problem


class Refusal(Exception):
    status: ClassVar[int]
    code: ClassVar[str]

    def __init__(self, message: str, remedy: str | None = None) -> None:
        super().__init__(message)
        self.problem = Problem(code=self.code, message=message, remedy=remedy)


class Unauthenticated(Refusal):
    status, code = 401, "unauthenticated"


class Forbidden(Refusal):
    status, code = 403, "forbidden"


class NotFound(Refusal):
    status, code = 404, "not_found"


class Conflict(Refusal):
    status, code = 409, "conflict"


class Gone(Refusal):
    status, code = 410, "gone"


class TooLarge(Refusal):
    status, code = 413, "too_large"


class Invalid(Refusal):
    status, code = 422, "invalid"


class Unavailable(Refusal):
    """Trying again later may work."""

    status, code = 503, "unavailable"


def refusal_for(status: int) -> type[Refusal]:
    return next((kind for kind in Refusal.__subclasses__() if kind.status == status), Unavailable)


def suggestion(given: str, known: Iterable[str]) -> str:
    """The text `; did you mean "x"?`, or none if nothing is close."""
    by_folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(given.casefold(), by_folded, n=1)
    return f'; did you mean "{by_folded[close[0]]}"?' if close else ""


def describe_errors(errors: Sequence[Mapping[str, Any]]) -> str:
    """Pydantic's errors in a line. The input is left out, since it may be a secret."""
    lines = []
    for error in errors[:5]:
        place = ".".join(str(part)[:80] for part in error["loc"] if part not in ("body", "[key]"))
        lines.append(f"{place}: {describe_error(error)}" if place else describe_error(error))
    return "; ".join(lines)


def describe_error(error: Mapping[str, Any]) -> str:
    if error["type"] == "extra_forbidden":
        return "there is no such field"
    return str(error["msg"]).removeprefix("Value error, ")
