"""Which URLs a webhook may have, which addresses may be dialled, and how a URL is kept out of sight. Pure."""

import re
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import unquote

from yarl import URL

from crossdock_chassis.problems import Invalid

Network = IPv4Network | IPv6Network

ALLOWING = "An operator can allow its network with CROSSDOCK_WEBHOOK_NETWORKS."

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
_NOT_PUBLIC = tuple(
    ip_network(each)
    for each in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "3fff::/20")
)
"""Special ranges that some releases of Python call global, and the address of an Azure machine's host."""
_HOST_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")
_SHORTEST_SECRET = 8


def may_dial(address: str, allowed: Sequence[Network]) -> bool:
    try:
        parsed = ip_address(address)
    except ValueError:
        return False
    if isinstance(parsed, IPv6Address):
        parsed = parsed.ipv4_mapped or parsed
    return _is_public(parsed) or any(parsed in network for network in allowed)


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return _is_public(IPv4Address(address.packed[-4:]))
        if address.sixtofour is not None:
            return _is_public(address.sixtofour)
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in each for each in _NOT_PUBLIC)


def is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def host_of(url: str) -> str:
    """Refuses a URL that cannot be posted to, without repeating it."""
    if not re.fullmatch(r"[!-~]+", url) or "\\" in url:
        raise Invalid(
            "the URL holds a space, a backslash or a character outside ASCII",
            "Percent-encode it, and write a host's name in its xn-- form.",
        )
    try:
        parsed = URL(url)
        scheme, host, port = parsed.scheme, parsed.raw_host or "", parsed.port
    except ValueError:
        scheme, host, port = "", "", None
    # To a resolver, 127.1 and 2130706433 are addresses too.
    named = _HOST_NAME.fullmatch(host) and not host.replace(".", "").isdecimal() and len(host) <= 254
    if scheme not in ("http", "https") or not port or not (named or is_address(host)):
        raise Invalid(
            "the URL needs http:// or https://, a valid host and, if it has a port, one from 1 to 65535",
            "Give one such as https://example.org/hooks/crossdock.",
        )
    return host


def redacted(url: str) -> str:
    parsed = URL(url)
    return f"{parsed.origin()}{'' if parsed.raw_path_qs == '/' else '/***'}"


def without_url(text: str, url: str) -> str:
    """A receiver's error page often repeats the path that was asked for."""
    sent = URL(url, encoded=True)
    pieces = [piece for piece in re.split("[/?&=]", sent.raw_path_qs) if len(piece) >= _SHORTEST_SECRET]
    private = {sent.raw_path_qs, sent.raw_path, sent.raw_password or "", *pieces} - {"", "/"}
    for piece in sorted(private | set(map(unquote, private)), key=len, reverse=True):
        text = text.replace(piece, "***")
    return text
