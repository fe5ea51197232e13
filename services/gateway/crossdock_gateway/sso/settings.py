"""The gateway's settings for its identity provider."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from crossdock_chassis.settings import Settings
from crossdock_proto.resources import Duration

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def secure(url: str) -> str:
    parts = urlsplit(url)
    if not (
        parts.hostname
        and (parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK))
    ):
        raise ValueError("it must be an https URL, unless it is on loopback")
    return url


class SignOnSettings(Settings):
    oidc_issuer: Annotated[str, AfterValidator(secure)] | None = None
    """Turns single sign-on on."""
    oidc_client_id: str = ""
    oidc_client_secret: SecretStr | None = None
    """None for a public client."""
    oidc_label: str = Field("single sign-on", max_length=40)
    """Ends the button's words: Sign in with ..."""
    oidc_scopes: str | None = None
    """Default: those of `profile email groups offline_access` that the provider lists."""
    oidc_ask_consent: bool = True
    """Send `prompt=consent` with `offline_access`, without which a strict provider gives no refresh token."""
    oidc_name_claim: str = "preferred_username"
    oidc_groups_claim: str = "groups"
    oidc_recheck: Annotated[Duration, Field(ge=1)] = 300
    """How often the provider is asked for each person's groups."""
    oidc_grace: Duration = 12 * 3600
    """How long a person keeps their access while the provider cannot be asked."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if bool(self.oidc_issuer) != bool(self.oidc_client_id):
            raise ValueError("set both CROSSDOCK_OIDC_ISSUER and CROSSDOCK_OIDC_CLIENT_ID, or neither")
        if self.oidc_grace < 2 * self.oidc_recheck:
            raise ValueError("CROSSDOCK_OIDC_GRACE must be at least twice CROSSDOCK_OIDC_RECHECK")
        return self
