"""The TLS that a service listens with. It takes up a renewed certificate with no restart."""

import logging
import ssl
from pathlib import Path

from crossdock_chassis.settings import BadSettings, Settings

log = logging.getLogger(__name__)


def tls_of(settings: Settings) -> ssl.SSLContext | None:
    if settings.tls_cert_file is None or settings.tls_key_file is None:
        return None
    return _Renewing(settings.tls_cert_file, settings.tls_key_file).first


class _Renewing:
    def __init__(self, certificate: Path, key: Path) -> None:
        self._files = certificate, key
        self._version = self._version_on_disk()
        self.first = self._current = load(*self._files)
        self.first.sni_callback = self._choose

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, _name: str | None, _: object) -> None:
        """Called in each handshake, also when the client names no server."""
        if (version := self._version_on_disk()) != self._version:
            self._version = version
            try:
                self._current = load(*self._files)
                log.info("took up a new certificate")
            except BadSettings as error:
                log.warning("going on with the earlier certificate: %s", error)
        connection.context = self._current

    def _version_on_disk(self) -> list[tuple[int, int]]:
        try:
            return [(status.st_ino, status.st_mtime_ns) for status in map(Path.stat, self._files)]
        except OSError:
            return []


def load(certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        # With no `password`, OpenSSL would ask the terminal for an encrypted key's.
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        cause = error.strerror
        if isinstance(error, ssl.SSLError):
            mismatch = error.reason == "KEY_VALUES_MISMATCH"
            cause = "the key is not the certificate's" if mismatch else "give PEM, with no passphrase"
        raise BadSettings(f"cannot use the certificate {certificate} with the key {key}: {cause}") from None
    return context
