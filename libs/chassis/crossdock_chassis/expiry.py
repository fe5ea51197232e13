"""When a service's certificates expire, for Prometheus."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from cryptography import x509
from prometheus_client.core import Metric

from crossdock_chassis.metrics import gauges
from crossdock_chassis.settings import Settings


async def collect(settings: Settings) -> Iterable[Metric]:
    """Of several authorities the last to expire counts, since an old one stays in the file while it is replaced."""
    ends = {}
    if settings.tls_cert_file:
        ends["own"] = min(_ends(settings.tls_cert_file))
    if settings.ca_file:
        ends["authority"] = max(_ends(settings.ca_file))
    return [gauges("certificate_expiry_timestamp_seconds", "When it expires.", ["certificate"], ends)]


def _ends(file: Path) -> list[float]:
    return _parsed(file.read_bytes())


@lru_cache(maxsize=4)
def _parsed(pem: bytes) -> list[float]:
    return [each.not_valid_after_utc.timestamp() for each in x509.load_pem_x509_certificates(pem)]
