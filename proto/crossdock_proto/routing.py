"""What serving-manager and the inference routers tell each other."""

import ipaddress
import re
import socket
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from crossdock_proto.base import Contract, Id, Line

NAME_LENGTH = 63
NAME_PUNCTUATION = "._-"


def _fits_a_url(name: str) -> str:
    if len(name) > NAME_LENGTH or not re.fullmatch(f"[A-Za-z0-9][A-Za-z0-9{NAME_PUNCTUATION}]*", name):
        raise ValueError(
            f"an endpoint's name is part of its URL: use up to {NAME_LENGTH} letters, digits, dots, hyphens "
            "and underscores, starting with a letter or digit"
        )
    return name


def _one_node(host: str) -> str:
    try:
        address = ipaddress.ip_address(host if ":" in host else socket.inet_aton(host))
    except OSError:
        return host
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_unspecified or address.is_link_local or address.is_multicast:
        raise ValueError(f"{host} is not an address at which the router can reach a node")
    return host


EndpointName = Annotated[str, AfterValidator(_fits_a_url)]
EngineKey = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{16,128}$")]


TlsPem = Annotated[str, Field(pattern=r"^[A-Za-z0-9+/= \n-]+$", max_length=8192)]
"""A replica's certificate and its key. The replica and the routers both show it, and trust no other."""


class Address(Contract):
    host: Annotated[str, Field(pattern=r"^[A-Za-z0-9._:-]{1,253}$"), AfterValidator(_one_node)]
    port: int = Field(ge=1, le=65535)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Reach(Contract):
    """What the router found when it checked a replica."""

    address: Address
    problem: Line | None = None


class Upstream(Contract):
    task_id: Id
    address: Address
    health_path: str
    reached: bool
    """By the router's last word."""
    key: EngineKey | None = Field(default=None, repr=False)
    """The engine's own, sent to it as a bearer token."""
    tls: TlsPem | None = Field(default=None, repr=False)
    """Without it the replica is reached by plain HTTP."""
    adapters: list[str] = Field(default_factory=list)
    """The model names that it serves besides the endpoint's own."""
    draining: bool = False
    """It finishes what it has, and gets nothing new."""
    model_id: Id | None = None
    traceparent: str | None = None
    """In the trace that made its model."""
    adapter_traceparents: dict[str, str] = Field(default_factory=dict)
    """The same for each adapter, by its name."""
    cluster: str = ""


class Route(Contract):
    """What the router needs to serve an endpoint alone."""

    id: Id
    version: int = 0
    team: str
    name: str
    project: str = ""
    queue: str = ""
    created_at: datetime
    upstreams: list[Upstream]
    adapters: list[str] = Field(default_factory=list)
    """More model names. Like the endpoint's own, each is unique in the team."""
    hold_timeout: float = 0
    """How long a request may wait for a replica."""
    silence_limit: float | None = None
    """In place of the router's own."""
    refusal: str | None = None
    """Why no replica is on its way, so that a request should not wait for one."""
    traceparent: str | None = None
    """Of the span of the endpoint's present revision."""


class EndpointLoad(Contract):
    version: int
    """Of the route that the router goes by."""
    in_flight: float = Field(ge=0)
    """The mean since the router's last report, with those that are held."""
    held: int = Field(ge=0)
    """Waiting for a replica now."""
    requests: int = Field(ge=0)
    """Begun since the router's last report."""
    upstreams: dict[Id, int] = Field(default_factory=dict)
    """In flight now, by task id. A draining replica is listed even at 0."""


class Load(Contract):
    """One router's traffic. It reports each second, and at once when it begins to hold or has drained a replica."""

    endpoints: dict[Id, EndpointLoad]
    """An endpoint with no traffic and no draining replica is left out."""
