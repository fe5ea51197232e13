"""What a browser and the gateway tell each other: signing in, and hints of changes."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from crossdock_proto.base import Contract

PROOF_HEADER = "X-Crossdock-Proof"

_Secret = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4096)]


class SignInLink(Contract):
    url: str = Field(repr=False)
    """It works once. Its secret is in the fragment, which a browser sends to no server."""
    expires_at: datetime


class NewSignIn(Contract):
    """Give one of the two."""

    link: _Secret | None = Field(default=None, repr=False)
    """What follows `#link=` in a sign-in link."""
    token: _Secret | None = Field(default=None, repr=False)
    """A member's."""

    @model_validator(mode="after")
    def _one(self) -> Self:
        if (self.link is None) == (self.token is None):
            raise ValueError("give either `link` or `token`")
        return self


class SignIn(Contract):
    proof: str = Field(repr=False)
    """Shown once. Send it as `X-Crossdock-Proof` with every request, beside the cookie."""
    expires_at: datetime


class NewTicket(Contract):
    path: Annotated[str, StringConstraints(pattern=r"^/api/v1/[^#\x00-\x1f]*$", max_length=4096)]
    """With its query, encoded as in a URL."""
    filename: Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f\x7f]+$", max_length=255)] | None = None
    """Makes the answer a download of this name."""


class Ticket(Contract):
    url: str
    """A path on the gateway. A GET of it, with this browser's cookie, is answered as one of the path asked for."""
    expires_at: datetime


ChangeKind = Literal[
    "task",
    "metrics",
    "model",
    "dataset",
    "endpoint",
    "key",
    "pipeline",
    "sweep",
    "access",
    "setup",
    "usage",
    "all",
]


class ChangeHint(Contract):
    kind: ChangeKind
    ids: list[str]
    """Empty for any of that kind."""


class ChangeHints(Contract):
    changes: list[ChangeHint]


class LoginPoll(Contract):
    secret: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")] = Field(repr=False)
    """Random, and the same in every poll of one login."""


class Login(Contract):
    code: str
    """For the user to type in a browser, at `url`."""
    url: str
    token: str | None = Field(repr=False)
    """Null until they have."""


class LoginApproval(Contract):
    code: Annotated[str, StringConstraints(max_length=64)]
    """As the terminal shows it. Letter case, spaces and hyphens do not matter."""
