"""Whether the hop from the routers to a replica is encrypted, and the certificate that each replica gets for it."""

import ssl
from dataclasses import dataclass

from crossdock._serving import encryption
from crossdock_chassis import certificates
from crossdock_chassis.problems import Invalid
from crossdock_proto.engines import ReplicaReport, ReplicaTls


@dataclass(frozen=True)
class Encrypting:
    wanted: bool

    def issue(self, task_id: str) -> ReplicaTls:
        """Nothing is kept: the replica reports it with its address, and only then does a router trust it."""
        return ReplicaTls(pem=certificates.standalone(task_id).decode() if self.wanted else None)

    def check(self, report: ReplicaReport) -> None:
        if report.tls is not None:
            try:
                encryption.context(report.tls, server=False)
            except ssl.SSLError:
                raise Invalid("tls: it is not a certificate with its key") from None
        elif self.wanted and report.address:
            raise Invalid("this installation reaches replicas only over TLS, and the report has no `tls`")
