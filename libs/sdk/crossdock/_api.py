"""Calls to Crossdock's HTTP API.

A path is always a literal template such as "/tasks/{task_id}", filled from keyword arguments, so that a
test can hold every call to the OpenAPI file. Every request is safe to repeat, and is repeated while
Crossdock is unreachable, for `patience` seconds.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlencode

from crossdock import _credentials, errors
from crossdock._credentials import Credentials
from crossdock._transport import NETWORK_ERRORS, Response, Transport, is_certificate_error
from crossdock._version import __version__

Record = dict[str, Any]

_ERRORS = {
    400: errors.Invalid,
    401: errors.NotLoggedIn,
    403: errors.Forbidden,
    404: errors.NotFound,
    409: errors.Conflict,
    413: errors.Invalid,
    422: errors.Invalid,
}
_TRANSIENT = (408, 429, 502, 503, 504)
_INTERACTIVE_PATIENCE = 5


def new_id() -> str:
    return os.urandom(16).hex()


def patience_or(default: float) -> float:
    text = os.environ.get("CROSSDOCK_PATIENCE", "").strip()
    try:
        return float(text or default)
    except ValueError:
        raise errors.Invalid(f'CROSSDOCK_PATIENCE is "{text}", which is not a number of seconds') from None


class Api:
    def __init__(self, credentials: Credentials, patience: float = _INTERACTIVE_PATIENCE) -> None:
        self.credentials = credentials
        self.patience = patience
        self.transport = Transport(credentials.ca_file)

    def get(self, path: str, **options: Any) -> Any:
        return self._call("GET", path, **options)

    def post(self, path: str, body: Any = None, **options: Any) -> Any:
        return self._call("POST", path, {} if body is None else body, **options)

    def put(self, path: str, body: Any, **options: Any) -> Any:
        return self._call("PUT", path, body, **options)

    def patch(self, path: str, body: Any, **options: Any) -> Any:
        return self._call("PATCH", path, body, **options)

    def delete(self, path: str, **options: Any) -> Any:
        return self._call("DELETE", path, **options)

    def ui_address(self, noun: str, record_id: str) -> str:
        """Where the web UI shows a task, pipeline, sweep or endpoint."""
        return f"{self.credentials.url.rstrip('/')}/{noun}s/{record_id}"

    def pages(self, path: str, query: Mapping[str, Any] | None = None, **parts: Any) -> Iterator[Record]:
        """The items of a paged list, fetched as they are needed."""
        cursor = None
        while True:
            page = self._call("GET", path, query={**(query or {}), "cursor": cursor}, **parts)
            yield from page["items"]
            cursor = page["next_cursor"]
            if cursor is None:
                return

    def request(
        self,
        method: str,
        path: str,
        *,
        data: bytes | None = None,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        patience: float | None = None,
        timeout: float = 60,
        stream: bool = False,
        **parts: object,
    ) -> Response:
        """A request with a raw body or answer. Raises unless the status is a success."""
        url = self._url(path, parts, query)
        sent = {
            "Authorization": f"Bearer {self.credentials.token}",
            "User-Agent": f"crossdock/{__version__}",
            **({"traceparent": os.environ["TRACEPARENT"]} if "TRACEPARENT" in os.environ else {}),
            **(headers or {}),
        }
        began, pause = time.monotonic(), 0.05
        while True:
            try:
                return self._try(method, url, sent, data, timeout, stream)
            except errors.Unavailable:
                # Read each time, since a script that is ending lowers it for calls that are under way.
                if time.monotonic() + pause - began > (self.patience if patience is None else patience):
                    raise
            time.sleep(pause)
            pause = min(pause * 2, 2)

    def _call(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        if body is not None:
            options["data"] = json.dumps(body).encode()
            options["headers"] = {"Content-Type": "application/json", **options.get("headers", {})}
        answer = self.request(method, path, **options).data
        try:
            return json.loads(answer) if answer else None
        except ValueError:
            raise errors.Invalid(f"{self.credentials.url} does not answer like a Crossdock gateway") from None

    def _url(self, path: str, parts: Mapping[str, object], query: Mapping[str, Any] | None) -> str:
        if any(str(part) in ("", ".", "..") for part in parts.values()):
            raise errors.Invalid(f"the {' or '.join(parts)} is missing".replace("_", " "))
        filled = path.format(**{name: quote(str(part), safe="") for name, part in parts.items()})
        given = {name: value for name, value in (query or {}).items() if value is not None}
        return f"{self.credentials.url}/api/v1{filled}" + (
            f"?{urlencode(given, doseq=True)}" if given else ""
        )

    def _try(
        self, method: str, url: str, headers: dict[str, str], data: bytes | None, timeout: float, stream: bool
    ) -> Response:
        try:
            response = self.transport.request(
                method, url, headers=headers, body=data, timeout=timeout, stream=stream
            )
            if response.status < 300:
                return response
            raise _refusal(response)
        except NETWORK_ERRORS as error:
            if is_certificate_error(error):
                raise errors.Invalid(
                    f"the certificate of {self.credentials.url} is not trusted ({error})",
                    "If a private authority signed it, set CROSSDOCK_CA_FILE to that authority's PEM file.",
                ) from None
            raise errors.Unavailable(
                f"Crossdock does not answer at {self.credentials.url} ({error.__cause__ or error})",
                "Check the address, and that it is running.",
            ) from None


def _refusal(response: Response) -> errors.CrossdockError:
    status = response.status
    kind = errors.Unavailable if status in _TRANSIENT else _ERRORS.get(status, errors.CrossdockError)
    try:
        problem = json.loads(response.data)["error"]
        return kind(problem["message"], problem.get("remedy"))
    except (ValueError, KeyError, TypeError):
        return kind(f"the server answered {status} {response.reason}")


_default: Api | None = None


def default_api() -> Api:
    """The API as the present user or, inside a task, as its attempt, with the task's patience."""
    global _default
    credentials = _credentials.load()
    if _default is None or _default.credentials != credentials:
        _default = Api(credentials, patience_or(_INTERACTIVE_PATIENCE))
    return _default
