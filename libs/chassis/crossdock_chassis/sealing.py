"""Encrypts the secrets that a service keeps in Postgres, under a key that is not kept there."""

import hmac
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_FORMAT = b"\x01"
"""Then a 12-byte nonce, then AES-256-GCM over the value."""


class WrongKey(Exception):
    """The value was sealed under another key, or for another team or name."""


class Sealer:
    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(hmac.digest(key, b"secrets", "sha256"))

    def seal(self, team: str, name: str, value: str) -> bytes:
        """Bound to its team and name, so that a row copied elsewhere does not open."""
        nonce = os.urandom(12)
        return _FORMAT + nonce + self._cipher.encrypt(nonce, value.encode(), f"{team}/{name}".encode())

    def open(self, team: str, name: str, sealed: bytes) -> str:
        try:
            return self._cipher.decrypt(sealed[1:13], sealed[13:], f"{team}/{name}".encode()).decode()
        except InvalidTag:
            raise WrongKey from None
