"""What the gateway does with its secret key: encrypts team secrets and derives tokens."""

import base64
import hmac
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from crossdock_chassis.problems import Conflict
from crossdock_proto.identity import TOKEN_PREFIX

_FORMAT = b"\x01"
"""Then a 12-byte nonce, then AES-256-GCM over the value."""


class Vault:
    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(hmac.digest(key, b"secrets", "sha256"))
        self._token_key = hmac.digest(key, b"tokens", "sha256")

    def seal(self, team: str, name: str, value: str) -> bytes:
        """Bound to its team and name, so that a row copied elsewhere does not open."""
        nonce = os.urandom(12)
        return _FORMAT + nonce + self._cipher.encrypt(nonce, value.encode(), f"{team}/{name}".encode())

    def open(self, team: str, name: str, sealed: bytes) -> str:
        try:
            return self._cipher.decrypt(sealed[1:13], sealed[13:], f"{team}/{name}".encode()).decode()
        except InvalidTag:
            raise Conflict(
                f'secret "{name}" was encrypted with another key',
                "Restore the gateway's secrets.key, or set the secret again.",
            ) from None

    def token(self, token_id: str, asked_with: str) -> str:
        """The same for the same request from the same caller, so a repeat is answered though no token is stored."""
        mac = hmac.digest(self._token_key, f"{token_id}/{asked_with}".encode(), "sha256")
        return TOKEN_PREFIX + base64.b32encode(mac).decode().rstrip("=").lower()
