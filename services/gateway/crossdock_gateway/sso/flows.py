"""A sign-in that has left for the provider. The browser keeps it, sealed, so any replica can end it."""

import base64
import hmac
import secrets
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from pydantic import Field

from crossdock_chassis.problems import Unauthenticated
from crossdock_gateway.vault import Vault
from crossdock_proto.base import Contract, now

LIFE = timedelta(minutes=15)

_PURPOSE = "sign-on flow"
_random = partial(secrets.token_urlsafe, 32)


class Flow(Contract):
    state: str = Field(default_factory=_random)
    nonce: str = Field(default_factory=_random)
    verifier: str = Field(default_factory=_random, repr=False)
    expires_at: datetime = Field(default_factory=lambda: now() + LIFE)


def seal(vault: Vault, flow: Flow) -> str:
    return base64.urlsafe_b64encode(vault.seal_batch(_PURPOSE, flow.model_dump_json().encode())).decode()


def read(vault: Vault, sealed: str, state: str) -> Flow:
    flow = None
    with suppress(ValueError):
        opened = vault.open_batch(_PURPOSE, base64.urlsafe_b64decode(sealed))
        flow = Flow.read(opened) if opened else None
    if flow is None or not hmac.compare_digest(flow.state.encode(), state.encode()):
        raise Unauthenticated("this sign-in was not started in this browser", "Sign in again.")
    if flow.expires_at < now():
        raise Unauthenticated("this sign-in was started more than 15 minutes ago", "Sign in again.")
    return flow
