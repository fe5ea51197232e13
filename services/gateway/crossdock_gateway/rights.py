"""Who may manage which members and tokens."""

from crossdock_chassis.problems import Forbidden
from crossdock_proto.identity import Identity, NewToken, Role, Token


def require_person(caller: Identity) -> None:
    if caller.kind != "user":
        raise Forbidden("a task's token cannot manage tokens or members")


def team_in_view(caller: Identity, team: str | None) -> str:
    """The team that a request is about: the caller's, unless an operator names another."""
    if team not in (None, caller.team) and not caller.operator:
        raise Forbidden(f'your token is for team "{caller.team}"; only an operator acts on another')
    return team or caller.team


def check_new_token(caller: Identity, wanted: NewToken) -> None:
    require_person(caller)
    if (wanted.operator or wanted.cluster) and not caller.operator:
        raise Forbidden("only an operator may make a token for an operator or a launcher")
    unchanged = wanted.user in (None, caller.name) and wanted.role in (None, caller.role)
    if not unchanged and caller.role != Role.ADMIN:
        raise Forbidden("only a team's admin may make a token for another user or with another role")


def may_revoke(caller: Identity, token: Token) -> bool:
    if token.operator or token.cluster:
        return caller.operator
    return caller.role == Role.ADMIN or token.user == caller.name
