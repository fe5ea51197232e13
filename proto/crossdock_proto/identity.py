"""Who is calling: signed identities, users' tokens and team secrets."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from crossdock_proto.base import Contract, Digest, Id, Line, Slug, Storable, VariableName, new_id
from crossdock_proto.resources import Duration

TOKEN_PREFIX = "cdk_"
"""Starts every token that the gateway issues. Any other is a key for inference, or a signed identity."""

DEFAULT_TEAM = "default"
"""The first operator's team."""

LAUNCHERS = {"host": "host-launcher", "slurm": "slurm-submitter", "kubernetes": "k8s-renderer"}
"""The service that launches on each kind of cluster."""

UserName = Annotated[str, StringConstraints(pattern=r"^\w[\w.@+-]{0,127}$")]


class Role(StrEnum):
    VIEWER = "viewer"
    MEMBER = "member"
    ADMIN = "admin"

    def covers(self, needed: "Role") -> bool:
        ranks = list(Role)
        return ranks.index(self) >= ranks.index(needed)


class Identity(Contract):
    """The claims of a signed identity."""

    kind: Literal["user", "attempt", "launcher", "service", "run"]
    """A `run` is a pipeline or a sweep, for which the pipeline-controller acts."""
    name: str
    """The user (for an attempt or a run, its owner), the launcher's cluster, or the service."""
    team: str = ""
    role: Role = Role.VIEWER
    operator: bool = False
    """May change the set-up file and manage every team's members and tokens."""
    task_id: Id | None = None
    attempt_id: Id | None = None


class NewToken(Contract):
    """A token for a team's member, who is added if new; or, with `cluster`, for that cluster's launcher."""

    id: Id = Field(default_factory=new_id)
    team: Slug | None = None
    """Default: the caller's."""
    user: UserName | None = None
    """Default: the caller."""
    role: Role | None = None
    """Default: the member's present role, or `member`."""
    cluster: Slug | None = None
    operator: bool = False
    """Only an operator may ask for it."""
    label: Line = ""
    expires_in: Duration | None = None


class Token(Contract):
    id: Id
    team: str | None
    user: str | None
    cluster: str | None
    operator: bool
    label: str
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None
    sponsor: str | None = None
    """The user of single sign-on from whom it descends. It ends when they lose the right that made it."""


class IssuedToken(Token):
    token: str
    """Shown once. Only its hash is stored."""


class Revocation(Contract):
    keep: Id | None = None
    """The id of a token that stays, such as the one that replaces the others."""


class TokenHash(Contract):
    """What the inference router needs to check a token alone."""

    sha256: Digest
    team: str
    user: str
    expires_at: datetime | None


class Member(Contract):
    team: str
    user: str
    role: Role
    from_groups: bool = False
    """Single sign-on gave the role, and only a change of groups takes it away."""


class MemberRole(Contract):
    role: Role


class SecretValue(Contract):
    value: Annotated[str, StringConstraints(min_length=1, max_length=64 * 1024), Storable]


class Secret(Contract):
    """A team secret, without its value."""

    name: VariableName
    updated_by: str
    updated_at: datetime


class SecretValues(Contract):
    values: dict[str, str]


class Info(Contract):
    version: str
    runner: Digest
    """The digest of the runner that this gateway serves."""
    url: str
    """The gateway's public address."""
    authorities: str | None = None
    """The installation's private certificate authorities, as PEM. Launchers pass them on to jobs."""
    single_sign_on: str | None = None
    """What the identity provider is called, if there is one."""
