"""Signing in needs no token, so its bodies are kept small: to list the faults of a large one takes seconds."""

from starlette.types import ASGIApp, Receive, Scope, Send

from crossdock_chassis.bounds import BoundedBodies
from crossdock_proto.routes import API

_LIMIT = 64 * 1024
_PATHS = tuple(f"{API}/{start}" for start in ("sign-in", "sso", "logins"))


def kept_small(app: ASGIApp) -> ASGIApp:
    bounded = BoundedBodies(app, _LIMIT)

    async def choose(scope: Scope, receive: Receive, send: Send) -> None:
        signs_in = scope["type"] == "http" and scope["path"].startswith(_PATHS)
        await (bounded if signs_in else app)(scope, receive, send)

    return choose
