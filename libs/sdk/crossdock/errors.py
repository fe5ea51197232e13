"""Every error that the SDK raises."""

from __future__ import annotations


class CrossdockError(Exception):
    """Says what happened in `message` and, where it is known, what to do next in `remedy`."""

    def __init__(self, message: str, remedy: str | None = None) -> None:
        super().__init__(f"{message}. {remedy}" if remedy else message)
        self.message = message
        self.remedy = remedy


class NotLoggedIn(CrossdockError):
    """There is no address or token, or the token is refused."""


class Forbidden(CrossdockError):
    """The token is valid but may not do this."""


class NotFound(CrossdockError):
    """The record does not exist, or belongs to another team."""


class Conflict(CrossdockError):
    """The record's state does not allow this."""


class Invalid(CrossdockError, ValueError):
    """The input is wrong or too large."""


class Unavailable(CrossdockError):
    """Crossdock, or something behind it, did not answer in time."""


class UnexpectedStatus(CrossdockError, RuntimeError):
    """What was waited for ended in another way."""
