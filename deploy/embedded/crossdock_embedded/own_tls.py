"""The certificate with which an embedded installation's gateway and router listen."""

import socket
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
            listening.load(self.cert, self.key)
            Dialer(self.ca_file).tls  # noqa: B018
            names = certificates.names_in(read_certificate(self.cert))
        except BadSettings as error:
            raise Invalid(str(error), "Give other files, or --no-tls.") from None
        plain = [name for name in names if not name.startswith("*")]
        for name in [socket.getfqdn(), *plain] if host in EVERY_ADDRESS else [host]:
            if {name.lower(), f"*.{name.lower().partition('.')[2]}"} & {each.lower() for each in names}:
                return self.model_copy(update={"name": name})
        raise Invalid(
            f"{self.cert} is for {', '.join(names) or 'no host'}, and not for {host}",
            "Give --host a name of this machine that the certificate has.",
        )
