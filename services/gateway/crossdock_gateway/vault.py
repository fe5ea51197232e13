"""What the gateway does with its secret key: encrypts team secrets and derives tokens."""

import base64
import hmac

from crossdock_chassis.problems import Conflict
from crossdock_chassis.sealing import Sealer, WrongKey
from crossdock_proto.identity import TOKEN_PREFIX


class Vault(Sealer):
    def __init__(self, key: bytes) -> None:
        super().__init__(key)
        self._token_key = hmac.digest(key, b"tokens", "sha256")

    def open(self, team: str, name: str, sealed: bytes) -> str:
        try:
            return super().open(team, name, sealed)
        except WrongKey:
            raise Conflict(
                f'secret "{name}" was encrypted with another key',
                "Restore the gateway's secrets.key, or set the secret again.",
            ) from None

    def token(self, token_id: str, asked_with: str) -> str:
        """The same for the same request from the same caller, so a repeat is answered though no token is stored."""
        mac = hmac.digest(self._token_key, f"{token_id}/{asked_with}".encode(), "sha256")
        return TOKEN_PREFIX + base64.b32encode(mac).decode().rstrip("=").lower()
