"""Where a request came from. Pure."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

from starlette.datastructures import Headers
from starlette.types import Scope

OVER_NATS = "crossdock.over_nats"
"""In the scope of a request that came as a NATS message."""

Network = IPv4Network | IPv6Network


def address_of(scope: Scope, proxies: Sequence[Network]) -> str | None:
    """Each proxy appends its caller to X-Forwarded-For, so the list is believed only as far as they are."""
    if not scope.get("client") or (address := _parsed(scope["client"][0])) is None:
        return None
    hops = ",".join(Headers(scope=scope).getlist("x-forwarded-for")).split(",") if proxies else []
    while hops and any(address in network for network in proxies) and (caller := _parsed(hops.pop())):
        address = caller
    return str(address)


def _parsed(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text.strip().partition("%")[0])
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
