"""The client's credentials. It needs a JSON Web Token, so a login wraps the caller's own token in one.

The wrapping is not signed and proves nothing: the gateway checks what is inside on every call. So it is as secret
as that token, ends with it, and leaves nothing to store.
"""

from base64 import b64decode
from contextlib import suppress

import jwt

from crossdock_chassis.problems import Unauthenticated
from crossdock_clearml_bridge.envelope import API_VERSION
from crossdock_proto.base import new_id

_INSIDE = "crossdock_token"
_CLAIMS = {"api_version": API_VERSION, "server_version": "2.0.0", "feature_set": "basic"}


def wrapped(token: str) -> str:
    """No two are alike, so each tells one of the client's processes from the others."""
    return jwt.encode(_CLAIMS | {_INSIDE: token, "jti": new_id()}, "", "none")


def token_in(authorization: str | None) -> str:
    """From a secret key with any access key, or from a bearer token, wrapped or not."""
    scheme, _, given = (authorization or "").strip().partition(" ")
    token: object = None
    if scheme.lower() == "basic":
        with suppress(ValueError):
            token = b64decode(given).decode().partition(":")[2]
    elif scheme.lower() == "bearer":
        token = given.strip()
        with suppress(jwt.PyJWTError):
            token = jwt.decode(given.strip(), options={"verify_signature": False}).get(_INSIDE, token)
    if not (token and isinstance(token, str) and token.isascii() and token.isprintable()):
        raise Unauthenticated(
            "the request has no Crossdock token", "`crossdock clearml env` prints the settings."
        )
    return token
