"""A ticket stands in for the proof in one GET that cannot send a header. It is sealed, so none is stored."""

import base64
import string
from datetime import datetime, timedelta
from urllib.parse import quote, unquote

from starlette.types import Scope

from crossdock_chassis.problems import Invalid, Unauthenticated
from crossdock_gateway.vault import Vault
from crossdock_proto.base import Contract, now
from crossdock_proto.browsers import NewTicket, Ticket
from crossdock_proto.routes import API

PREFIX = f"{API}/sign-in/tickets/"
LIFE = timedelta(minutes=10)
_LONGEST_URL = 8000
"""What proxies take by default."""


class Grant(Contract):
    proof_sha256: str
    target: str
    filename: str | None
    expires_at: datetime

    def applied_to(self, scope: Scope) -> Scope:
        path, _, query = self.target.partition("?")
        return {**scope, "path": unquote(path), "raw_path": path.encode(), "query_string": query.encode()}

    @property
    def disposition(self) -> bytes | None:
        if self.filename is None:
            return None
        return f"attachment; filename*=UTF-8''{quote(self.filename, safe='')}".encode()


def issue(vault: Vault, proof_sha256: str, wanted: NewTicket) -> Ticket:
    target, expires_at = quote(wanted.path, safe=string.punctuation), now() + LIFE
    grant = Grant(proof_sha256=proof_sha256, target=target, filename=wanted.filename, expires_at=expires_at)
    sealed = vault.seal_batch(PREFIX, grant.model_dump_json().encode())
    if len(url := PREFIX + base64.urlsafe_b64encode(sealed).decode().rstrip("=")) > _LONGEST_URL:
        raise Invalid(
            f"the path and file name are too long: a ticket's URL may have {_LONGEST_URL} characters"
        )
    return Ticket(url=url, expires_at=expires_at)


def read(vault: Vault, path: str) -> Grant:
    try:
        opened = vault.open_batch(PREFIX, base64.urlsafe_b64decode(path.removeprefix(PREFIX) + "=="))
    except ValueError:
        opened = None
    if opened is None or (grant := Grant.read(opened)).expires_at < now():
        raise Unauthenticated(
            "this download's ticket is too old, or is not valid", "Start it again from the page."
        )
    return grant
