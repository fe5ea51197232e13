"""Certificates as PEM text."""

import re

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def certificates_in(text: str) -> str:
    """Only those, since a PEM file may also hold a key."""
    return "".join(f"{each}\n" for each in _CERTIFICATE.findall(text))
