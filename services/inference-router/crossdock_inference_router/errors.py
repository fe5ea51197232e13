"""Errors in OpenAI's shape, so that its clients raise the right class and show the message."""

import json
from contextlib import suppress

from aiohttp import web

from crossdock_chassis.problems import Refusal

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_LONGEST_MESSAGE = 2000


def error_body(status: int, code: str, message: str) -> bytes:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return json.dumps({"error": {"message": message, "type": kind, "param": None, "code": code}}).encode()


def error_response(status: int, code: str, message: str) -> web.Response:
    body = error_body(status, code, message)
    return web.Response(
        status=status, body=body, content_type="application/json", headers=_HEADERS.get(status)
    )


def refusal_response(refusal: Refusal) -> web.Response:
    problem = refusal.problem
    message = f"{problem.message}. {problem.remedy}" if problem.remedy else problem.message
    return error_response(
        refusal.status, "invalid_api_key" if refusal.status == 401 else problem.code, message
    )


def engine_error_response(status: int, body: bytes) -> web.Response:
    """An engine's own error as it is if it has the shape, and otherwise put into it."""
    message = body.decode(errors="replace").strip() or f"the engine answered {status}"
    with suppress(ValueError, RecursionError):
        match json.loads(body):
            case {"error": {"message": str()}} if status >= 400:
                return web.Response(status=status, body=body, content_type="application/json")
            case {"detail": str(said)} | {"error": str(said)} | {"message": str(said)}:
                message = said
    return error_response(status if status >= 400 else 502, "engine_error", message[:_LONGEST_MESSAGE])
