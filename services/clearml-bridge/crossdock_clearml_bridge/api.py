"""Crossdock's public API, called through the gateway with the caller's own token."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import aiohttp
from pydantic import ValidationError
from pydantic_core import to_json

from crossdock_chassis import problems
from crossdock_chassis.peers import Peers
from crossdock_clearml_bridge.envelope import Broken
from crossdock_proto.base import Contract, ErrorBody, Page
from crossdock_proto.identity import Identity
from crossdock_proto.routes import API

Answer = TypeVar("Answer", bound=Contract)
Query = Mapping[str, str | int | Sequence[str]]

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=3, sock_read=120)
_REFUSALS: dict[int, type[problems.Refusal]] = {
    400: problems.Invalid,
    401: problems.Unauthenticated,
    403: problems.Forbidden,
    404: problems.NotFound,
    405: problems.Invalid,
    409: problems.Conflict,
    410: problems.Gone,
    413: problems.TooLarge,
    422: problems.Invalid,
    431: problems.TooLarge,
    500: Broken,
}


class Api:
    """A refusal is raised here as the same kind. Paths are those under /api/v1."""

    def __init__(self, peers: Peers, token: str) -> None:
        self.token = token
        self._peers = peers
        self._identity: Identity | None = None

    def with_token(self, token: str) -> "Api":
        return Api(self._peers, token)

    async def identity(self) -> Identity:
        """Ask for it before using one of the bridge's own tables, which no other service guards."""
        self._identity = self._identity or await self.get("/whoami", Identity)
        return self._identity

    async def get(self, path: str, answer: type[Answer], query: Query | None = None) -> Answer:
        return answer.read(await self.send("GET", path, query=query))

    async def post(self, path: str, body: object, answer: type[Answer]) -> Answer:
        return answer.read(await self.send("POST", path, body))

    async def patch(self, path: str, body: object, answer: type[Answer]) -> Answer:
        return answer.read(await self.send("PATCH", path, body))

    async def items(
        self, path: str, page: type[Page[Answer]], query: Query | None = None
    ) -> AsyncIterator[Answer]:
        """Those of every page, each page fetched when it is needed."""
        cursor: dict[str, str] = {}
        while True:
            found = await self.get(path, page, {**(query or {}), **cursor})
            for item in found.items:
                yield item
            if found.next_cursor is None:
                return
            cursor = {"cursor": found.next_cursor}

    async def send(self, method: str, path: str, body: object = None, query: Query | None = None) -> bytes:
        """`body` is a contract or plain data, and goes as JSON."""
        data, headers = None if body is None else to_json(body), {"Content-Type": "application/json"}
        async with self.request(method, path, data=data, query=query, headers=headers) as response:
            return await response.read()

    @asynccontextmanager
    async def request(
        self,
        method: str,
        path: str,
        *,
        data: Any = None,
        query: Query | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """An answer that is no refusal, with its body yet to be read."""
        try:
            async with self._peers.session.request(
                method,
                self._peers.url("gateway") + API + path,
                params=query,
                data=data,
                headers={"Authorization": f"Bearer {self.token}", **(headers or {})},
                timeout=_TIMEOUT,
                allow_redirects=False,
            ) as response:
                if response.status >= 400:
                    raise _refusal(response.status, await response.read())
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise problems.Unavailable("the gateway does not answer", "Try again shortly.") from error


def _refusal(status: int, body: bytes) -> problems.Refusal:
    kind = _REFUSALS.get(status, problems.Unavailable)
    try:
        problem = ErrorBody.read(body).error
    except ValidationError:
        return kind(f"the gateway answered {status}")
    return kind(problem.message, problem.remedy)
