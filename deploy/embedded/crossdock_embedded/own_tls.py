"""The certificate with which an embedded installation's gateway and router listen."""

import socket
import ssl
from contextlib import suppress
from pathlib import Path

from crossdock.errors import Invalid
from crossdock_chassis import certificates, listening
from crossdock_chassis.credentials import read_certificate
from crossdock_chassis.dialing import Dialer
from crossdock_chassis.settings import BadSettings
from crossdock_proto.base import Contract

EVERY_ADDRESS = ("0.0.0.0", "::")


class Tls(Contract):
    cert: Path
    key: Path
    ca_file: Path | None = None
    name: str = ""
    """The host in the installation's URLs, which the certificate names."""

    def checked(self, host: str) -> "Tls":
        """With the name to go by when it listens on `host`."""
        try:
            _shake_hands(Dialer(self.ca_file).tls, listening.load(self.cert, self.key))
            names = certificates.names_in(read_certificate(self.cert))
        except BadSettings as error:
            raise Invalid(str(error), "Give other files, or --no-tls.") from None
        except ssl.SSLCertVerificationError as error:
            remedy = "Give one that is in date, with its chain, and --ca-file for a private authority; or --no-tls."
            raise Invalid(f"{self.cert} is not trusted: {error.verify_message}", remedy) from None
        plain = [name for name in names if not name.startswith("*")]
        for name in [socket.getfqdn(), *plain] if host in EVERY_ADDRESS else [host]:
            if {name.lower(), f"*.{name.lower().partition('.')[2]}"} & {each.lower() for each in names}:
                return self.model_copy(update={"name": name})
        raise Invalid(
            f"{self.cert} is for {', '.join(names) or 'no host'}, and not for {host}",
            "Give --host a name of this machine that the certificate has.",
        )


def _shake_hands(trust: ssl.SSLContext, listener: ssl.SSLContext) -> None:
    """In memory, and for any name."""
    trust.check_hostname = False
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = trust.wrap_bio(back, there), listener.wrap_bio(there, back, server_side=True)
    for side in (client, server, client):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
