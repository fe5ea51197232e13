"""Reaching other parts of Crossdock: trusting a private authority, and through a site's proxy."""

import logging
import re
import ssl
import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import aiohttp

from crossdock._pem import certificates_in
from crossdock_chassis.settings import BadSettings

log = logging.getLogger(__name__)

MOST_AUTHORITY_BYTES = 32 * 1024
"""Of those that jobs are given. They travel in a variable of each job."""
_WARNING_GAP = 30


@dataclass(frozen=True)
class Dialer:
    ca_file: Path | None = None
    """Trusted besides the system's authorities."""
    proxy_url: str | None = field(default=None, repr=False)

    @cached_property
    def tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        try:
            if self.ca_file:
                context.load_verify_locations(self.ca_file.expanduser())
        except OSError as error:
            raise BadSettings(f"CROSSDOCK_CA_FILE: cannot use {self.ca_file}: {error}") from None
        return context

    def authorities(self) -> str | None:
        """The file's certificates as PEM, and nothing else that it holds, such as a key."""
        if self.ca_file is None:
            return None
        pem = certificates_in(self.ca_file.expanduser().read_text(errors="replace"))
        if len(pem) > MOST_AUTHORITY_BYTES:
            log.warning(
                "jobs are not given the authorities in %s, which are over %d KiB: keep only the private ones there",
                self.ca_file,
                MOST_AUTHORITY_BYTES // 1024,
            )
            return None
        return pem or None

    def session(self) -> aiohttp.ClientSession:
        connector = _Connector(limit=0, ssl=self.tls if self.ca_file else True)
        return aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), proxy=self.proxy_url
        )


class _Connector(aiohttp.TCPConnector):
    """A caller is told only that a peer does not answer, so the log must say when its certificate is the cause."""

    _quiet_until = 0.0

    async def connect(self, *arguments: Any, **options: Any) -> aiohttp.connector.Connection:
        try:
            return await super().connect(*arguments, **options)
        except aiohttp.ClientConnectorCertificateError as error:
            if time.monotonic() >= self._quiet_until:
                self._quiet_until = time.monotonic() + _WARNING_GAP
                log.error("%s", distrust(f"{error.host}:{error.port}", error.certificate_error))
            raise


def distrust(peer: str, error: Exception) -> str:
    cause = str(getattr(error, "verify_message", error)).rstrip(".")
    return (
        f"the certificate of {peer} is not trusted: {cause}; it must be in date, name that host, "
        "and come from the system's authorities or one in CROSSDOCK_CA_FILE"
    )


def in_words(error: BaseException) -> str:
    """Without a password. aiohttp's errors quote their URL, and their `repr` the request's headers too."""
    text = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    return re.sub(r"://[^/\s]*@", "://", text)
