"""An embedded installation's ports and passwords, which stay the same from one `up` to the next."""

import hmac
import os
import random
import secrets
import shlex
import socket
from collections.abc import Sequence
from typing import Literal

from pydantic import Field, ValidationError

from crossdock.errors import Conflict, Invalid
from crossdock_chassis.bus_rights import OPERATOR, PUBLIC
from crossdock_chassis.keys import write_private
from crossdock_embedded.home import Home, default_home
from crossdock_embedded.own_tls import EVERY_ADDRESS, Tls
from crossdock_proto.base import Contract
from crossdock_proto.identity import TOKEN_PREFIX

_PUBLIC = ("gateway", "inference-router")
"""These two are in URLs that users keep, so they never move by themselves."""
_PREFERRED_PORTS = {"gateway": 8470, "inference-router": 8471}
_OTHER_PORTS = range(15000, 25000)
"""Below the ports that the system gives to outgoing connections, which could take one during a restart."""


class State(Contract):
    version: Literal[1] = 1
    host: str = "127.0.0.1"
    tls: Tls | None = None
    ports: dict[str, int] = Field(default_factory=dict)
    postgres_password: str = Field(default_factory=lambda: secrets.token_hex(24), repr=False)
    nats_token: str = Field(default_factory=lambda: secrets.token_hex(24), repr=False)
    """The password of the operator's NATS user. The services' follow from it."""
    public_nats_password: str = Field(default_factory=lambda: secrets.token_hex(24), repr=False)
    operator_token: str = Field(default_factory=lambda: TOKEN_PREFIX + secrets.token_hex(32), repr=False)

    def host_of(self, part: str) -> str:
        return self.host if part in _PUBLIC else "127.0.0.1"

    def url(self, part: str) -> str:
        scheme, host = ("https", tls.name) if (tls := self.tls_of(part)) else ("http", self.host_of(part))
        host = socket.getfqdn() if host in EVERY_ADDRESS else f"[{host}]" if ":" in host else host
        return f"{scheme}://{host}:{self.ports[part]}"

    def tls_of(self, part: str) -> Tls | None:
        return self.tls if part in _PUBLIC else None

    @property
    def ca_file(self) -> str | None:
        given = self.tls and self.tls.ca_file
        return str(given) if given else os.environ.get("CROSSDOCK_CA_FILE") or None

    @property
    def database_url(self) -> str:
        address = f"127.0.0.1:{self.ports['postgres']}"
        return f"postgresql://crossdock:{self.postgres_password}@{address}/postgres?sslmode=disable"

    def nats_password_of(self, user: str) -> str:
        stored = {OPERATOR: self.nats_token, PUBLIC: self.public_nats_password}
        return stored.get(user) or hmac.digest(self.nats_token.encode(), user.encode(), "sha256").hex()

    def nats_url_of(self, user: str) -> str:
        return f"nats://{user}:{self.nats_password_of(user)}@127.0.0.1:{self.ports['nats']}"

    @property
    def nats_url(self) -> str:
        return self.nats_url_of(OPERATOR)

    @property
    def public_nats_url(self) -> str:
        return self.nats_url_of(PUBLIC)


def load(home: Home) -> State:
    path = home.path / "state.json"
    try:
        return State.read(path.read_bytes()) if path.exists() else State()
    except ValidationError:
        raise Invalid(f"{path} is damaged, or from a later release of Crossdock") from None


def settle(
    home: Home,
    parts: Sequence[str],
    host: str | None,
    port: int | None,
    tls: Tls | Literal[False] | None = None,
) -> State:
    """Give each part a free port, the same as last time if it can be. `tls=False` forgets the certificate."""
    state = load(home)
    state.host = host or state.host
    chosen = state.tls if tls is None else tls
    state.tls = chosen.checked(state.host) if chosen else None
    state.ports |= {"gateway": port} if port else {}
    for part in parts:
        known, address = state.ports.get(part), state.host_of(part)
        if known and (error := _bind_error(address, known)) and part in _PUBLIC:
            raise Conflict(
                f"{part} cannot listen on {address}:{known}: {error}",
                "Free it, or use --host and --port.",
            )
        if not known or _bind_error(address, known):
            preferred = (
                [_PREFERRED_PORTS[part]] if part in _PREFERRED_PORTS and home == default_home() else []
            )
            state.ports[part] = _free_port(address, [*preferred, *random.sample(_OTHER_PORTS, 200)], state)
    save(home, state)
    return state


def save(home: Home, state: State) -> None:
    write_private(home.path / "state.json", state.model_dump_json(indent=2))


def write_env(home: Home, state: State) -> None:
    exports = {
        "CROSSDOCK_URL": state.url("gateway"),
        "CROSSDOCK_TOKEN": state.operator_token,
        "CROSSDOCK_PUBLIC_NATS_URL": state.public_nats_url,
        **({"CROSSDOCK_CA_FILE": state.ca_file} if state.tls and state.ca_file else {}),
    }
    write_private(
        home.env_file, "".join(f"export {name}={shlex.quote(value)}\n" for name, value in exports.items())
    )


def _free_port(host: str, candidates: Sequence[int], state: State) -> int:
    for port in candidates:
        if port not in state.ports.values() and not _bind_error(host, port):
            return port
    raise Invalid(
        f"cannot listen on {host}: {_bind_error(host, candidates[0])}",
        "--host takes one of this machine's addresses.",
    )


def _bind_error(host: str, port: int) -> str | None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        return str(error.strerror).partition(" (")[0]
    return None
