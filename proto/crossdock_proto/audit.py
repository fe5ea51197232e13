"""The audit log: who changed what."""

from datetime import datetime
from typing import Literal

from crossdock_proto.base import Contract

DRY_RUN_HEADER = "X-Crossdock-Dry-Run"
"""On the answer to a request that only tried a change."""

Outcome = Literal["done", "refused", "failed", "unknown"]
Via = Literal["token", "browser", "nats", "provider"]


class AuditEntry(Contract):
    number: int
    at: datetime
    """When the request came."""
    team: str | None
    """Whose record it concerns. Null for a sign-in that reached no team, which only operators see."""
    user: str | None
    """For an attempt, its owner. Null for a launcher, for the provider, and for a stranger who failed to sign in."""
    operator: bool
    token_id: str | None
    """The token, or the one behind the browser's sign-in."""
    task_id: str | None
    """With `attempt_id`, if a task's own token was used."""
    attempt_id: str | None
    cluster: str | None
    """If a launcher's token was used."""
    via: Via
    """`provider` is a change that followed from the groups of single sign-on."""
    address: str | None
    """The caller's IP address. A request over NATS has none."""
    action: str
    """Such as `task.abort` or `secret.set`."""
    record: str | None
    """The id or the name of what it was done to."""
    details: dict[str, str]
    """Such as the `revision` of the set-up, a member's `role`, or the id of what was `made`."""
    outcome: Outcome
    """`unknown` if no answer has been seen. After that or `failed`, the change may have been made."""
    status: int | None
    """Of the HTTP answer."""
