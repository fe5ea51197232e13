"""A service's HTTP side: one shape of error, a bound on bodies, and a server that stops gracefully."""

import json
import logging
import socket
import ssl
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import asyncpg
import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from crossdock._version import __version__
from crossdock_chassis.bounds import BoundedBodies, BoundedHeads
from crossdock_chassis.database import DATABASE_DOWN
from crossdock_chassis.logs import service_name
from crossdock_chassis.problems import Invalid, Refusal, TooLarge, Unavailable, describe_errors
from crossdock_chassis.settings import BadSettings
from crossdock_proto.base import ErrorBody, Problem

log = logging.getLogger(__name__)

BODY_LIMIT = 8 * 1024 * 1024
_STOP_GRACE = 5
_WARNING_GAP = 30
_CODES = {400: Invalid.code, 404: "not_found", 405: "method_not_allowed", 413: TooLarge.code}

_quiet_until: dict[str, float] = {}
"""By service, since several can share a process."""


def error_response(status: int, problem: Problem) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return Response(json.dumps({"error": dict(problem)}), status, headers, "application/json")


def answer_to(error: Exception) -> Response:
    match error:
        case Refusal():
            return error_response(error.status, error.problem)
        case RequestValidationError():
            return answer_to(Invalid(describe_errors(error.errors())))
        case HTTPException():
            code = _CODES.get(error.status_code, "error")
            return error_response(error.status_code, Problem(code=code, message=error.detail))
        case asyncpg.DataError() | UnicodeError():
            return answer_to(
                Invalid("the request holds a value that cannot be stored, such as a NUL character")
            )
        case ClientDisconnect():
            return answer_to(Invalid("the request was cut short"))
        case _ if isinstance(error, DATABASE_DOWN):
            _warn_of_storage(error)
            return answer_to(Unavailable("the service's storage does not answer", "Try again shortly."))
    return error_response(
        500, Problem(code="internal", message="internal error; the service's log has the cause")
    )


def _warn_of_storage(error: Exception) -> None:
    """Not for each request: in an outage every router and runner keeps asking."""
    service, now = service_name.get(), time.monotonic()
    if now >= _quiet_until.get(service, now):
        _quiet_until[service] = now + _WARNING_GAP
        log.warning("storage does not answer (said at most every %d s): %r", _WARNING_GAP, error)


def make_app(routers: Sequence[APIRouter], body_limit: int = BODY_LIMIT) -> FastAPI:
    app = FastAPI(
        title="Crossdock",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": ErrorBody}, "5XX": {"model": ErrorBody}},
        generate_unique_id_function=lambda route: route.name,
    )

    async def handle(_: Request, error: Exception) -> Response:
        return answer_to(error)

    expected = (
        Refusal,
        RequestValidationError,
        HTTPException,
        asyncpg.DataError,
        UnicodeError,
        ClientDisconnect,
    )
    for kind in (*expected, *DATABASE_DOWN, Exception):
        app.add_exception_handler(kind, handle)
    app.add_middleware(BoundedBodies, limit=body_limit)
    for router in routers:
        app.include_router(router)
    return app


def bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise BadSettings(f"cannot listen on {host}:{port}: {error.strerror}") from None


@asynccontextmanager
async def serving(
    app: ASGIApp, host: str, port: int, *, websockets: bool = False, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    """Uvicorn without its main loop, which takes the process's signals and wakes ten times a second."""
    config = uvicorn.Config(
        app,
        http=BoundedHeads,
        lifespan="off",
        ws="auto" if websockets else "none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_STOP_GRACE,
    )
    config.load()
    config.ssl = tls
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([bind(host, port)])
    try:
        yield
    finally:
        await server.shutdown()
