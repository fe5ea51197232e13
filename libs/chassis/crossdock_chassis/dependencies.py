"""What a route can ask for in its signature: its caller, and the service's own objects.

Every route takes one of the callers below, and a route that takes a team's member confines itself to
`caller.team`.
"""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import Depends, Header, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import Field, TypeAdapter, ValidationError

from crossdock_chassis.database import Database
from crossdock_chassis.keys import Keys
from crossdock_chassis.peers import Peers, Standings
from crossdock_chassis.problems import Forbidden, Unauthenticated
from crossdock_chassis.replicas import Replicas
from crossdock_proto.base import Traceparent
from crossdock_proto.identity import LAUNCHERS, Identity, Role


class Caller(Identity):
    bearer: str = Field(repr=False, exclude=True)
    """The signed identity, for asking another service on the caller's behalf."""


def provided(kind: type) -> Any:
    """`Annotated[X, provided(X)]` is the object of that class that the service gave to `Chassis.provide`."""

    async def find(request: Request) -> Any:
        return request.app.state.provided[kind]

    return Depends(find)


Db = Annotated[Database, provided(Database)]
OtherServices = Annotated[Peers, provided(Peers)]
AttemptStandings = Annotated[Standings, provided(Standings)]
OwnReplicas = Annotated[Replicas, provided(Replicas)]

_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def missing_token() -> Unauthenticated:
    return Unauthenticated("the request has no token", "Send the header `Authorization: Bearer TOKEN`.")


async def _anyone(request: Request, bearer: _Bearer) -> Caller:
    if bearer is None:
        raise missing_token()
    identity = request.app.state.provided[Keys].verify(bearer.credentials)
    return Caller.model_construct(**dict(identity), bearer=bearer.credentials)


Anyone = Annotated[Caller, Depends(_anyone)]
"""Any valid identity, a launcher's and an ended attempt's too."""


def _in_team(role: Role) -> Callable[..., Awaitable[Caller]]:
    async def check(request: Request, caller: Anyone) -> Caller:
        if caller.kind not in ("user", "attempt", "run"):
            raise Forbidden(f"a {caller.kind}'s token belongs to no team")
        if not caller.role.covers(role):
            raise Forbidden(
                f'{caller.name} is a {caller.role} of team "{caller.team}", and this needs the role {role}',
                "Ask one of the team's admins.",
            )
        if caller.attempt_id:
            await request.app.state.provided[Standings].require_live(caller.attempt_id)
        return caller

    return check


Viewer = Annotated[Caller, Depends(_in_team(Role.VIEWER))]
"""Anyone in a team, or a live attempt, pipeline or sweep acting for one."""
Member = Annotated[Caller, Depends(_in_team(Role.MEMBER))]
Admin = Annotated[Caller, Depends(_in_team(Role.ADMIN))]


async def _operator(caller: Anyone) -> Caller:
    if not caller.operator:
        raise Forbidden("only an operator of this installation may do that")
    return caller


async def _service(caller: Anyone) -> Caller:
    # A launcher needs none of these routes, and the host-launcher's tasks may be able to read its key.
    if caller.kind != "service" or caller.name in LAUNCHERS.values():
        raise Forbidden("this route is for Crossdock's own services")
    return caller


async def _runner(attempt_id: str, caller: Anyone) -> Caller:
    if caller.attempt_id != attempt_id:
        raise Forbidden("this needs the attempt's own token")
    return caller


Operator = Annotated[Caller, Depends(_operator)]
Peer = Annotated[Caller, Depends(_service)]
Runner = Annotated[Caller, Depends(_runner)]
"""The attempt that the path's `{attempt_id}` names, whether or not it has ended."""

_TRACEPARENT: TypeAdapter[str] = TypeAdapter(Traceparent)


def valid_traceparent(traceparent: str | None) -> str | None:
    try:
        return _TRACEPARENT.validate_python(traceparent)
    except ValidationError:  # W3C Trace Context has a receiver start a new trace.
        return None


async def _trace_parent(traceparent: Annotated[str | None, Header()] = None) -> str | None:
    return valid_traceparent(traceparent)


TraceParent = Annotated[str | None, Depends(_trace_parent)]
